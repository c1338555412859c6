// The CUDA driver, through which Triton loads and launches its kernels.
#include <cstring>

#include "device.h"

using namespace device;

extern "C" {

CUresult cuDriverGetVersion(int* version) { *version = driver_version(); return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* index, int) { *index = 0; return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice* index) { *index = 0; return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { *text = "an error of the null GPU"; return CUDA_SUCCESS; }

CUresult cuCtxGetCurrent(CUcontext* context) {
    static void* only_context = new_handle();
    *context = static_cast<CUcontext>(only_context);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
    *flags = 0;
    *active = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
    *value = attribute(which);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule* module, const char*) { *module = static_cast<CUmodule>(new_handle()); return CUDA_SUCCESS; }
CUresult cuModuleLoadData(CUmodule* module, const void*) { return cuModuleLoad(module, ""); }

// A kernel's handle is its name.
CUresult cuModuleGetFunction(CUfunction* kernel, CUmodule, const char* name) {
    *kernel = reinterpret_cast<CUfunction>(strdup(name));
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute which, CUfunction) {
    *value = 0;
    if (which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) *value = attribute(cudaDevAttrMaxThreadsPerBlock);
    if (which == CU_FUNC_ATTRIBUTE_NUM_REGS) *value = 32;
    return CUDA_SUCCESS;
}

// Triton asks for the device's address of each argument, and so refuses a tensor that the GPU could not reach.
CUresult cuPointerGetAttribute(void* answer, CUpointer_attribute, CUdeviceptr address) {
    *static_cast<CUdeviceptr*>(answer) = address;
    bool reachable = memory_type(reinterpret_cast<void*>(address)) != cudaMemoryTypeUnregistered;
    return reachable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        CUstream stream, void**, void**) {
    return static_cast<CUresult>(launch(stream, reinterpret_cast<char*>(kernel)));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* shape, CUfunction kernel, void**, void**) {
    return static_cast<CUresult>(launch(shape->hStream, reinterpret_cast<char*>(kernel)));
}

}  // extern "C"
