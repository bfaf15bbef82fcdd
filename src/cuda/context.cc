#include "cuda/context.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace tensormill::cuda {
namespace {

std::atomic<bool> is_abandoned = false;

void abandon() { is_abandoned = true; }

}  // namespace

// Finding no context current, it leaves ours, so that a thread's later calls cost one query each.
Context::Scope::Scope(const Context& context) {
  CUcontext current = nullptr;
  driver_api().cuCtxGetCurrent(&current);
  if (current == context.handle_) return;
  driver_api().cuCtxSetCurrent(context.handle_);
  displaced_ = current;
}

Context::Scope::~Scope() {
  if (displaced_ != nullptr) driver_api().cuCtxSetCurrent.unchecked(displaced_);
}

Context::Context(CUdevice device) : device_(device) {
  driver_api().cuDevicePrimaryCtxRetain(&handle_, device);
  const Scope scope(*this);
  main_stream_ = create_stream();
  side_stream_ = create_stream();
  stop_releasing_at_exit();
  pthread_atfork(nullptr, nullptr, abandon);
}

void* Context::allocate(size_t bytes) {
  CUdeviceptr memory = 0;
  const CUresult status = driver_api().cuMemAlloc.unchecked(&memory, bytes == 0 ? 1 : bytes);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
  driver_api().cuMemAlloc.check(status);
  return reinterpret_cast<void*>(memory);
}

void Context::free(void* memory) {
  const std::lock_guard lock(side_mutex_);
  driver_api().cuMemFree(reinterpret_cast<CUdeviceptr>(memory));
}

void Context::copy_from(Context& source, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  reach(source);
  source.reach(*this);
  driver_api().cuMemcpyPeerAsync(reinterpret_cast<CUdeviceptr>(to), handle_, reinterpret_cast<CUdeviceptr>(from),
                                 source.handle_, bytes, main_stream_);
}

void Context::reach(const Context& peer) {
  if (std::ranges::count(peers_, peer.device_) > 0) return;
  peers_.push_back(peer.device_);
  const DriverApi& api = driver_api();
  int is_possible = 0;
  api.cuDeviceCanAccessPeer(&is_possible, device_, peer.device_);
  if (is_possible == 0) return;
  const Scope scope(*this);
  switch (const CUresult status = api.cuCtxEnablePeerAccess.unchecked(peer.handle_, 0)) {
    case CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED:  // By another library.
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
    case CUDA_ERROR_TOO_MANY_PEERS: return;
    default: api.cuCtxEnablePeerAccess.check(status);
  }
}

// A blocking stream would be ordered with the default one, and any library's use of that would spoil a recording.
CUstream create_stream() {
  CUstream stream = nullptr;
  driver_api().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

CUevent create_event() {
  CUevent event = nullptr;
  driver_api().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  return event;
}

void* allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  driver_api().cuMemHostAlloc(&memory, bytes == 0 ? 1 : bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  return memory;
}

void queue_copy(void* to, const void* from, size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  driver_api().cuMemcpyAsync(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes, stream);
}

bool may_release() { return !is_abandoned; }

void stop_releasing_at_exit() { std::atexit(abandon); }

}  // namespace tensormill::cuda
