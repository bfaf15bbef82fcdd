// Copies between the host and one GPU, through pinned memory that is taken on first need and kept. These are calls
// under "The stream", and need a Scope.
#pragma once

#include <array>
#include <cstddef>
#include <deque>

#include "cuda/context.h"

namespace tensormill::cuda {

class Transfers {
 public:
  explicit Transfers(Context& context);

  void upload(void* to, const void* from_host, size_t bytes);
  void download(void* to_host, const void* from, size_t bytes);

 private:
  // The driver puts a copy of up to this size into the stream's own commands.
  static constexpr size_t kInlineBytes = size_t{32} << 10;
  static constexpr size_t kSmallChunkBytes = size_t{512} << 10;
  static constexpr size_t kChunkBytes = size_t{4} << 20;

  // What one chunk passes through. Queued work may still be using an upload's destination, so a chunk that is to
  // overlap that work lands elsewhere on the GPU, and is copied from there in the main stream's order.
  struct Stage {
    void* pinned = nullptr;
    void* landing = nullptr;
    CUevent done = nullptr;
  };

  struct Pool {
    size_t stage_bytes = 0;
    std::deque<Stage> stages;  // The least recently used first.

    Stage& take();
  };

  void upload_chunk(void* to, const void* from_host, size_t bytes, bool overlaps);

  Context& context_;
  CUstream upload_stream_;
  CUevent landed_;
  Pool small_pool_{kSmallChunkBytes};
  Pool large_pool_{kChunkBytes};
  std::array<Stage, 2> download_stages_;
  std::array<std::byte, kInlineBytes> pageable_{};
};

}  // namespace tensormill::cuda
