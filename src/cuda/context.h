// One GPU's primary context, with its streams and memory. It lasts as long as the process.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <type_traits>
#include <vector>

#include "cuda/api/driver_api.h"

namespace tensormill::cuda {

class Context {
 public:
  // Makes the context current on this thread, as every other call into NVIDIA's libraries needs. If another library's
  // context was current, it is afterwards again.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    CUcontext displaced_ = nullptr;
  };

  explicit Context(CUdevice device);

  CUstream main_stream() const { return main_stream_; }

  // For a recording or a trial run, by whoever holds side_mutex().
  CUstream side_stream() const { return side_stream_; }

  // It also keeps from a recording the calls that could spoil it: freeing memory, and other threads' use of cuDNN.
  std::recursive_mutex& side_mutex() { return side_mutex_; }

  // Where calls under "The stream" go. Only they may use these.
  CUstream stream() const { return is_recording_ ? side_stream_ : main_stream_; }
  bool is_recording() const { return is_recording_; }
  void set_recording(bool is_recording) { is_recording_ = is_recording; }

  // Null if there is no room.
  void* allocate(size_t bytes);

  // No queued work may use the memory.
  void free(void* memory);

  // A call under "The stream" of both. The driver goes through the host only if the GPUs cannot reach each other.
  void copy_from(Context& source, void* to, const void* from, size_t bytes);

 private:
  void reach(const Context& peer);

  CUdevice device_;
  CUcontext handle_ = nullptr;
  CUstream main_stream_ = nullptr;
  CUstream side_stream_ = nullptr;
  std::recursive_mutex side_mutex_;
  bool is_recording_ = false;
  std::vector<CUdevice> peers_;  // Those that reach() has tried.
};

// These need a Scope. What they make is never freed, unless the caller does so.
CUstream create_stream();
CUevent create_event();
void* allocate_pinned(size_t bytes);

// Either side may be the host's or the GPU's.
void queue_copy(void* to, const void* from, size_t bytes, CUstream stream);

// False in a forked child and while the process exits, where NVIDIA's libraries must not be called.
bool may_release();

// Call it once a library has started. Exit handlers run last to first, so ours then runs before that library's.
void stop_releasing_at_exit();

// Owns an object of NVIDIA's, given the function that destroys it.
template <typename Handle, typename Status>
std::shared_ptr<std::remove_pointer_t<Handle>> own(Handle handle, const Function<Status(Handle)>& destroy) {
  return {handle, [&destroy](Handle owned) {
            if (may_release()) destroy.unchecked(owned);
          }};
}

}  // namespace tensormill::cuda
