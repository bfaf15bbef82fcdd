#include "cuda/transfers.h"

#include <algorithm>
#include <cstring>

#include "base/thread_pool.h"

namespace tensormill::cuda {
namespace {

// 256 MB of large chunks: a batch of 256 photographs can arrive while the step before it runs.
constexpr size_t kMaxStages = 64;

// One core copies several times more slowly than the bus does.
void copy_on_host(void* to, const void* from, size_t bytes) {
  constexpr size_t kTaskBytes = size_t{128} << 10;
  if (bytes <= 4 * kTaskBytes) {
    std::memcpy(to, from, bytes);
    return;
  }
  parallel_for(static_cast<int64_t>((bytes + kTaskBytes - 1) / kTaskBytes), [&](int64_t task) {
    const size_t start = task * kTaskBytes;
    std::memcpy(static_cast<std::byte*>(to) + start, static_cast<const std::byte*>(from) + start,
                std::min(kTaskBytes, bytes - start));
  });
}

template <typename Handle>
bool has_finished(const Function<CUresult(Handle)>& query, Handle handle) {
  const CUresult status = query.unchecked(handle);
  if (status == CUDA_ERROR_NOT_READY) return false;
  query.check(status);
  return true;
}

}  // namespace

Transfers::Transfers(Context& context) : context_(context) {
  const Context::Scope scope(context);
  upload_stream_ = create_stream();
  landed_ = create_event();
}

Transfers::Stage& Transfers::Pool::take() {
  const DriverApi& api = driver_api();
  if (stages.size() == kMaxStages) {
    api.cuEventSynchronize(stages.front().done);
  } else if (stages.empty() || !has_finished(api.cuEventQuery, stages.front().done)) {
    return stages.emplace_back(Stage{.pinned = allocate_pinned(stage_bytes), .done = create_event()});
  }
  stages.push_back(stages.front());
  stages.pop_front();
  return stages.back();
}

void Transfers::upload(void* to, const void* from_host, size_t bytes) {
  if (bytes == 0) return;
  if (bytes <= kInlineBytes) {
    // The driver has read pageable memory when it returns. The caller's may be pinned, which it would read later.
    std::memcpy(pageable_.data(), from_host, bytes);
    queue_copy(to, pageable_.data(), bytes, context_.main_stream());
    return;
  }
  const bool overlaps = !has_finished(driver_api().cuStreamQuery, context_.main_stream());
  for (size_t start = 0; start < bytes; start += kChunkBytes) {
    upload_chunk(static_cast<std::byte*>(to) + start, static_cast<const std::byte*>(from_host) + start,
                 std::min(kChunkBytes, bytes - start), overlaps);
  }
}

void Transfers::upload_chunk(void* to, const void* from_host, size_t bytes, bool overlaps) {
  const DriverApi& api = driver_api();
  CUstream stream = context_.main_stream();
  Pool& pool = bytes <= kSmallChunkBytes ? small_pool_ : large_pool_;
  Stage& stage = pool.take();
  copy_on_host(stage.pinned, from_host, bytes);

  if (overlaps && stage.landing == nullptr) stage.landing = context_.allocate(pool.stage_bytes);
  if (overlaps && stage.landing != nullptr) {
    queue_copy(stage.landing, stage.pinned, bytes, upload_stream_);
    api.cuEventRecord(landed_, upload_stream_);
    api.cuStreamWaitEvent(stream, landed_, 0);
    queue_copy(to, stage.landing, bytes, stream);
  } else {
    queue_copy(to, stage.pinned, bytes, stream);
  }
  api.cuEventRecord(stage.done, stream);
}

// The host empties one stage while the GPU fills the other.
void Transfers::download(void* to_host, const void* from, size_t bytes) {
  const DriverApi& api = driver_api();
  CUstream stream = context_.main_stream();
  const size_t chunks = (bytes + kChunkBytes - 1) / kChunkBytes;
  const auto bytes_in = [&](size_t chunk) { return std::min(kChunkBytes, bytes - chunk * kChunkBytes); };
  const auto request = [&](size_t chunk) {
    Stage& stage = download_stages_[chunk % 2];
    if (stage.pinned == nullptr) stage = {.pinned = allocate_pinned(kChunkBytes), .done = create_event()};
    queue_copy(stage.pinned, static_cast<const std::byte*>(from) + chunk * kChunkBytes, bytes_in(chunk), stream);
    if (chunk + 1 < chunks) api.cuEventRecord(stage.done, stream);
  };

  if (chunks > 0) request(0);
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    const Stage& stage = download_stages_[chunk % 2];
    if (chunk + 1 < chunks) {
      request(chunk + 1);
      api.cuEventSynchronize(stage.done);
    } else {
      api.cuStreamSynchronize(stream);
    }
    copy_on_host(static_cast<std::byte*>(to_host) + chunk * kChunkBytes, stage.pinned, bytes_in(chunk));
  }
}

}  // namespace tensormill::cuda
