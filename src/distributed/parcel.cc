#include "distributed/parcel.h"

#include <sys/mman.h>

#include <cstring>
#include <thread>

#include "base/error.h"

namespace tensormill::distributed {
namespace {

// A block so large has fresh pages, and clearing them takes about as long as filling them.
constexpr uint64_t kLeastFreshBytes = 20 << 20;

uint64_t take_number(std::string_view& bytes) {
  uint64_t number = 0;
  if (bytes.size() < sizeof(number)) throw data_loss("A peer has sent a parcel that is cut short");
  std::memcpy(&number, bytes.data(), sizeof(number));
  bytes.remove_prefix(sizeof(number));
  return number;
}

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

std::string outline_of(const Parcel& parcel) {
  std::vector<uint64_t> numbers{parcel.bulk.size()};
  for (const Tensor& part : parcel.bulk) numbers.insert(numbers.end(), {uint64_t(part.dtype()), part.bytes()});
  return std::string(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(uint64_t)) + parcel.head;
}

Parcel room_for(std::string_view outline) {
  Parcel parcel;
  for (uint64_t parts = take_number(outline); parts > 0; --parts) {
    const auto dtype = static_cast<int32_t>(take_number(outline));
    parcel.bulk.push_back(room_for(dtype, take_number(outline)));
  }
  parcel.head = outline;
  return parcel;
}

}  // namespace tensormill::distributed
