#include "distributed/parcel.h"

#include <sys/mman.h>

#include <thread>

#include "base/error.h"

namespace tensormill::distributed {
namespace {

// A block so large has fresh pages, and clearing them takes about as long as filling them.
constexpr uint64_t kLeastFreshBytes = 20 << 20;

}  // namespace

Tensor room_for(int32_t dtype_number, uint64_t bytes) {
  const auto dtype = static_cast<DType>(dtype_number);
  if (dtype_number < 0 || dtype_number >= 32 || !kPlainTypes.contains(dtype) || bytes % size_of(dtype) != 0 ||
      bytes > INT64_MAX) {
    throw data_loss("A peer has announced a tensor that cannot exist");
  }
  Tensor room(dtype, {static_cast<int64_t>(bytes / size_of(dtype))});
  if (bytes >= kLeastFreshBytes)
    std::thread([room] { madvise(room.data(), room.bytes(), MADV_POPULATE_WRITE); }).detach();
  return room;
}

}  // namespace tensormill::distributed
