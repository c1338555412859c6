// NVML, through which Ray and torch count GPUs. It lists a card whether or not CUDA can use it.
#include <cstdio>

#include "device.h"

extern "C" {

int nvmlInit() { return 0; }
int nvmlInitWithFlags() { return 0; }
int nvmlShutdown() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned, void** handle) { *handle = device::new_handle(); return 0; }
int nvmlDeviceGetName(void*, char* name, unsigned room) { snprintf(name, room, "Null GPU"); return 0; }

}  // extern "C"
