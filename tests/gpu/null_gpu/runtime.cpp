// The CUDA runtime, as far as torch needs an answer from it.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "device.h"

using namespace device;

namespace {

struct LaunchShape {
    dim3 grid, block;
    size_t shared_bytes;
    void* stream;
};
thread_local LaunchShape pending_launch;

// Libraries fill it while they load, which may be before this file's own variables exist.
std::map<const void*, const char*>& kernel_names() {
    static auto* names = new std::map<const void*, const char*>;
    return *names;
}

cudaError_t launch_kernel(const void* kernel, dim3 grid, void* stream) {
    if (!grid.x || !grid.y || !grid.z) return fail(cudaErrorInvalidConfiguration);
    auto known = kernel_names().find(kernel);
    return launch(stream, known == kernel_names().end() ? "unnamed kernel" : known->second);
}

bool is_captured(cudaStream_t stream) { return capture() && capture()->stream == stream; }

int succeed() { return 0; }

}  // namespace

extern "C" {

// The device

cudaError_t cudaGetDeviceCount(int* count) {
    if (driver_version() < 13'000) return fail(cudaErrorInsufficientDriver);
    *count = 1;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int* index) { *index = 0; return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { *version = driver_version(); return cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { *version = 13'000; return cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) { *value = attribute(which); return cudaSuccess; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
    *properties = {};
    snprintf(properties->name, sizeof properties->name, "Null GPU");
    properties->totalGlobalMem = memory_bytes();
    properties->major = attribute(cudaDevAttrComputeCapabilityMajor);
    properties->minor = attribute(cudaDevAttrComputeCapabilityMinor);
    properties->multiProcessorCount = attribute(cudaDevAttrMultiProcessorCount);
    properties->warpSize = attribute(cudaDevAttrWarpSize);
    properties->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
    properties->maxThreadsDim[0] = properties->maxThreadsDim[1] = properties->maxThreadsPerBlock;
    properties->maxThreadsDim[2] = 64;
    properties->maxGridSize[0] = attribute(cudaDevAttrMaxGridDimX);
    properties->maxGridSize[1] = properties->maxGridSize[2] = attribute(cudaDevAttrMaxGridDimY);
    properties->maxThreadsPerMultiProcessor = attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
    properties->maxBlocksPerMultiProcessor = 32;
    properties->regsPerBlock = properties->regsPerMultiprocessor = attribute(cudaDevAttrMaxRegistersPerBlock);
    properties->sharedMemPerBlock = attribute(cudaDevAttrMaxSharedMemoryPerBlock);
    properties->sharedMemPerBlockOptin = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    properties->sharedMemPerMultiprocessor = attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
    properties->memoryBusWidth = attribute(cudaDevAttrGlobalMemoryBusWidth);
    properties->l2CacheSize = 1 << 20;
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
    void* ours = dlsym(RTLD_DEFAULT, name);
    *function = ours ? ours : reinterpret_cast<void*>(succeed);
    if (status) *status = cudaDriverEntryPointSuccess;
    return cudaSuccess;
}

// Errors

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error(); }

const char* cudaGetErrorString(cudaError_t error) {
    switch (error) {
        case cudaErrorMemoryAllocation: return "out of memory";
        case cudaErrorInsufficientDriver: return "CUDA driver version is insufficient for CUDA runtime version";
        case cudaErrorNoKernelImageForDevice: return "no kernel image is available for execution on the device";
        case cudaErrorStreamCaptureUnsupported: return "operation not permitted when stream is capturing";
        case cudaErrorStreamCaptureInvalidated: return "operation failed due to a previous error during capture";
        default: return "an error of the null GPU";
    }
}

const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

// Kernels. The names with underscores are what nvcc turns `kernel<<<...>>>` into.

void** __cudaRegisterFatBinary(void*) {
    static void* binary;
    return &binary;
}

void __cudaRegisterFunction(void**, const char* kernel, char*, const char* name) { kernel_names()[kernel] = name; }
int __cudaGetKernel(const void** handle, const void* kernel) { *handle = kernel; return 0; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void* stream) {
    pending_launch = {grid, block, shared_bytes, stream};
    return 0;
}

int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void** stream) {
    *grid = pending_launch.grid;
    *block = pending_launch.block;
    *shared_bytes = pending_launch.shared_bytes;
    *stream = pending_launch.stream;
    return 0;
}

int __cudaLaunchKernel(const void* kernel, dim3 grid, dim3, void**, size_t, void* stream) {
    return launch_kernel(kernel, grid, stream);
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3, void**, size_t, cudaStream_t stream) {
    return launch_kernel(kernel, grid, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* shape, const void* kernel, void**) {
    return launch_kernel(kernel, shape->gridDim, shape->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
    *attributes = {};
    attributes->maxThreadsPerBlock = attribute(cudaDevAttrMaxThreadsPerBlock);
    attributes->numRegs = 32;
    attributes->ptxVersion = attributes->binaryVersion = architecture();
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
    *blocks = 2;
    return cudaSuccess;
}

// Memory

cudaError_t cudaMalloc(void** address, size_t bytes) { return allocate(address, bytes); }
cudaError_t cudaFree(void* address) { return release(address); }
cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) { *address = calloc(bytes + 1, 1); return cudaSuccess; }
cudaError_t cudaFreeHost(void* address) { free(address); return cudaSuccess; }
cudaError_t cudaHostRegister(void* address, size_t bytes, unsigned) { map_host_memory(address, bytes); return cudaSuccess; }
cudaError_t cudaHostUnregister(void* address) { unmap_host_memory(address); return cudaSuccess; }
cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t stream) { return launch(stream, "memset"); }

cudaError_t cudaMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
    *total_bytes = memory_bytes();
    *free_bytes = memory_bytes() - used_bytes();
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
    *attributes = {};
    attributes->type = memory_type(address);
    return cudaSuccess;
}

// Whatever is read back is zero, except that a single bool is true, so that checks such as "all finite" pass.
cudaError_t cudaMemcpyAsync(void* to, const void*, size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
    if (memory_type(to) != cudaMemoryTypeDevice) memset(to, bytes == sizeof(bool), bytes);
    return launch(stream, "memcpy");
}

// Streams and events

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    *least = 0;
    *greatest = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
    *stream = static_cast<cudaStream_t>(new_handle());
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
    return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
    *event = static_cast<cudaEvent_t>(new_handle());
    return cudaSuccess;
}

// Triton divides by this when it times a kernel.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) { *milliseconds = 10; return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return is_captured(stream) ? spoil_capture() : cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return capture() ? spoil_capture() : cudaSuccess; }

// Graphs

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
    std::swap(*mode, capture_mode());
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    static unsigned long long captures = 0;
    capture() = new Graph{++captures, stream};
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
    Graph* finished = std::exchange(capture(), nullptr);
    null_gpu_nodes = finished->nodes;
    *graph = finished->spoiled ? nullptr : reinterpret_cast<cudaGraph_t>(finished);
    return finished->spoiled ? fail(cudaErrorStreamCaptureInvalidated) : cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
    *status = is_captured(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t**, const cudaGraphEdgeData**,
                                     size_t* dependencies) {
    if (id && is_captured(stream)) *id = capture()->id;
    if (graph) *graph = reinterpret_cast<cudaGraph_t>(capture());
    if (dependencies) *dependencies = 0;
    return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t*, size_t* count) {
    *count = reinterpret_cast<Graph*>(graph)->nodes;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
    *executable = reinterpret_cast<cudaGraphExec_t>(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t) { null_gpu_replays++; return cudaSuccess; }

}  // extern "C"
