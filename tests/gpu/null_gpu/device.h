// A GPU that computes nothing: it keeps account of memory, streams and captures, and drops every kernel.
// Loaded ahead of NVIDIA's libraries, it lets torch's real allocator, graph capture, Inductor and Triton run.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

// The tests read these through ctypes.
extern "C" {
extern long null_gpu_nodes;          // in the last capture
extern long null_gpu_replays;        // of any graph
extern long null_gpu_strays;         // launches during a capture, on another stream than the captured one
extern long null_gpu_illegal_calls;  // waits, allocations and frees during a capture
extern long null_gpu_refusals;       // allocations that did not fit
}

namespace device {

// These three come from the environment.
size_t memory_bytes();  // NULL_GPU_MEGABYTES
int architecture();     // NULL_GPU_ARCHITECTURE: 90 is an H100, 70 a V100
int driver_version();   // NULL_GPU_DRIVER: 12020 is a driver for CUDA 12.2

int attribute(int which);

// Returns an address that no other handle has. Nothing may be read from it.
void* new_handle();

// Returns the error, which cudaGetLastError then gives once more.
cudaError_t fail(cudaError_t error);
cudaError_t& last_error();

cudaError_t allocate(void** address, size_t bytes);
cudaError_t release(void* address);
size_t used_bytes();
void map_host_memory(void* address, size_t bytes);
void unmap_host_memory(void* address);
cudaMemoryType memory_type(const void* address);

// A launch becomes a node if its stream is being captured. NULL_GPU_LOG prints the name of each node.
cudaError_t launch(void* stream, const char* name);

struct Graph {
    unsigned long long id;
    void* stream;
    long nodes = 0;
    bool spoiled = false;
};

// Is null while nothing is being captured. Only one capture runs at a time.
Graph*& capture();
cudaStreamCaptureMode& capture_mode();
cudaError_t spoil_capture();

}  // namespace device
