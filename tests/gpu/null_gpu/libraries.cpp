// cuBLAS and cuDNN. Each product or convolution counts as one launch, and needs no workspace.
// Their headers are not included, so a function lists its arguments only up to the last one that it uses.
#include <cstdint>
#include <cstring>

#include "device.h"

using namespace device;

namespace {

using Unused = void*;

void* cublas_stream;
void* cudnn_stream;

constexpr size_t CUBLAS_HEURISTIC_BYTES = 96;
constexpr int CUDNN_ATTR_ENGINEHEUR_RESULTS = 202;
constexpr int CUDNN_TYPE_INT64 = 3;

int create(void** handle) { *handle = new_handle(); return 0; }
int no_bytes(size_t* bytes) { *bytes = 0; return 0; }

}  // namespace

extern "C" {

int cublasCreate_v2(void** handle) { return create(handle); }
int cublasLtMatmulDescCreate(void** handle) { return create(handle); }
int cublasLtMatmulPreferenceCreate(void** handle) { return create(handle); }
int cublasLtMatrixLayoutCreate(void** handle) { return create(handle); }
int cublasSetStream_v2(Unused, void* stream) { cublas_stream = stream; return 0; }

int cublasGemmEx() { return launch(cublas_stream, __func__); }
int cublasGemmStridedBatchedEx() { return launch(cublas_stream, __func__); }
int cublasSgemm_v2() { return launch(cublas_stream, __func__); }
int cublasSgemmStridedBatched() { return launch(cublas_stream, __func__); }
int cublasSgemv_v2() { return launch(cublas_stream, __func__); }

int cublasLtMatmul(Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused, Unused,
                   Unused, Unused, size_t, void* stream) {
    return launch(stream, __func__);
}

int cublasLtMatmulAlgoGetHeuristic(Unused, Unused, Unused, Unused, Unused, Unused, Unused, int, void* best, int* found) {
    memset(best, 0, CUBLAS_HEURISTIC_BYTES);
    *found = 1;
    return 0;
}

int cudnnCreate(void** handle) { return create(handle); }
int cudnnBackendCreateDescriptor(int, void** handle) { return create(handle); }
int cudnnSetStream(Unused, void* stream) { cudnn_stream = stream; return 0; }

int cudnnBackendExecute() { return launch(cudnn_stream, __func__); }
int cudnnBatchNormalizationForwardTrainingEx() { return launch(cudnn_stream, __func__); }
int cudnnBatchNormalizationBackwardEx() { return launch(cudnn_stream, __func__); }

// The heuristics find one engine, every integer is zero, and every other list is empty.
int cudnnBackendGetAttribute(Unused, int name, int type, int64_t wanted, int64_t* found, int64_t* values) {
    if (found) *found = name == CUDNN_ATTR_ENGINEHEUR_RESULTS || type == CUDNN_TYPE_INT64;
    if (type == CUDNN_TYPE_INT64 && wanted && values) *values = 0;
    return 0;
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(Unused, int, int, Unused, Unused, Unused, Unused, Unused,
                                                             size_t* bytes) {
    return no_bytes(bytes);
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(Unused, int, int, Unused, Unused, Unused, Unused, Unused, Unused,
                                                      Unused, size_t* bytes) {
    return no_bytes(bytes);
}

int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(Unused, int, int, Unused, Unused, size_t* bytes) {
    return no_bytes(bytes);
}

}  // extern "C"
