// The accounts that the runtime, the driver and the libraries share.
#include "device.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

long null_gpu_nodes, null_gpu_replays, null_gpu_strays, null_gpu_illegal_calls, null_gpu_refusals;

namespace device {
namespace {

struct Block {
    size_t bytes;
    cudaMemoryType type;
};

struct Memory {
    std::mutex lock;
    std::map<const char*, Block> blocks;
    size_t used = 0;
};

// It is never destroyed, because torch frees memory while the process exits.
Memory& memory() {
    static Memory* accounts = new Memory;
    return *accounts;
}

long setting(const char* name, long usual) {
    const char* given = getenv(name);
    return given ? atol(given) : usual;
}

bool may_allocate() { return !capture() || capture_mode() == cudaStreamCaptureModeRelaxed; }

}  // namespace

size_t memory_bytes() { return setting("NULL_GPU_MEGABYTES", 80'000) * 1'000'000; }
int architecture() { return setting("NULL_GPU_ARCHITECTURE", 90); }
int driver_version() { return setting("NULL_GPU_DRIVER", 13'000); }

// The figures are an H100's. The runtime and the driver number the attributes alike.
int attribute(int which) {
    switch (which) {
        case cudaDevAttrComputeCapabilityMajor: return architecture() / 10;
        case cudaDevAttrComputeCapabilityMinor: return architecture() % 10;
        case cudaDevAttrMultiProcessorCount: return 132;
        case cudaDevAttrWarpSize: return 32;
        case cudaDevAttrMaxThreadsPerBlock: return 1'024;
        case cudaDevAttrMaxThreadsPerMultiProcessor: return 2'048;
        case cudaDevAttrMaxGridDimX: return 2'147'483'647;
        case cudaDevAttrMaxGridDimY:
        case cudaDevAttrMaxGridDimZ: return 65'535;
        case cudaDevAttrMaxRegistersPerBlock:
        case cudaDevAttrMaxRegistersPerMultiprocessor: return 65'536;
        case cudaDevAttrMaxSharedMemoryPerBlock: return 49'152;
        case cudaDevAttrMaxSharedMemoryPerBlockOptin: return 232'448;
        case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return 233'472;
        case cudaDevAttrClockRate: return 1'980'000;
        case cudaDevAttrMemoryClockRate: return 2'619'000;
        case cudaDevAttrGlobalMemoryBusWidth: return 5'120;
        default: return 0;
    }
}

void* new_handle() {
    static std::atomic<uintptr_t> next{0x1000};
    return reinterpret_cast<void*>(next += 16);
}

cudaError_t& last_error() {
    static thread_local cudaError_t error = cudaSuccess;
    return error;
}

cudaError_t fail(cudaError_t error) { return last_error() = error; }

cudaError_t allocate(void** address, size_t bytes) {
    if (!may_allocate()) return spoil_capture();
    std::lock_guard<std::mutex> held(memory().lock);
    if (memory().used + bytes > memory_bytes()) {
        null_gpu_refusals++;
        return fail(cudaErrorMemoryAllocation);
    }
    // Addresses without pages cost nothing, and host code that touches them crashes as it would on a real card.
    *address = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    memory().blocks[static_cast<char*>(*address)] = {bytes, cudaMemoryTypeDevice};
    memory().used += bytes;
    return cudaSuccess;
}

cudaError_t release(void* address) {
    if (!address) return cudaSuccess;
    if (!may_allocate()) return spoil_capture();
    std::lock_guard<std::mutex> held(memory().lock);
    size_t bytes = memory().blocks.extract(static_cast<char*>(address)).mapped().bytes;
    munmap(address, bytes);
    memory().used -= bytes;
    return cudaSuccess;
}

size_t used_bytes() { return memory().used; }

void map_host_memory(void* address, size_t bytes) {
    std::lock_guard<std::mutex> held(memory().lock);
    memory().blocks[static_cast<char*>(address)] = {bytes, cudaMemoryTypeHost};
}

void unmap_host_memory(void* address) {
    std::lock_guard<std::mutex> held(memory().lock);
    memory().blocks.erase(static_cast<char*>(address));
}

cudaMemoryType memory_type(const void* address) {
    std::lock_guard<std::mutex> held(memory().lock);
    auto byte = static_cast<const char*>(address);
    auto after = memory().blocks.upper_bound(byte);
    if (after == memory().blocks.begin()) return cudaMemoryTypeUnregistered;
    auto [start, block] = *std::prev(after);
    return byte < start + block.bytes ? block.type : cudaMemoryTypeUnregistered;
}

cudaError_t launch(void* stream, const char* name) {
    // PyPI's torch has no kernels for anything older.
    if (architecture() < 75) return fail(cudaErrorNoKernelImageForDevice);
    if (!capture()) return cudaSuccess;
    bool captured = stream == capture()->stream;
    (captured ? capture()->nodes : null_gpu_strays)++;
    if (getenv("NULL_GPU_LOG")) fprintf(stderr, "%s %.200s\n", captured ? "node" : "stray", name);
    return cudaSuccess;
}

Graph*& capture() {
    static Graph* graph = nullptr;
    return graph;
}

cudaStreamCaptureMode& capture_mode() {
    static thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    return mode;
}

cudaError_t spoil_capture() {
    null_gpu_illegal_calls++;
    capture()->spoiled = true;
    return fail(cudaErrorStreamCaptureUnsupported);
}

}  // namespace device
