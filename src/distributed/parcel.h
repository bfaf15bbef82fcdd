// What a link carries: a serialized Envelope, and beside it the large tensors, which are never copied into a message.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"

namespace tensormill::distributed {

struct Parcel {
  std::string head;
  std::vector<Tensor> bulk;  // Of plain dtypes, on the host. They arrive as vectors.
};

// Room for a part that a peer has announced.
inline Tensor room_for(int32_t dtype_number, uint64_t bytes) {
  const auto dtype = static_cast<DType>(dtype_number);
  if (dtype_number < 0 || dtype_number >= 32 || !kPlainTypes.contains(dtype) || bytes % size_of(dtype) != 0) {
    throw data_loss("A peer has announced a tensor that cannot exist");
  }
  return {dtype, {static_cast<int64_t>(bytes / size_of(dtype))}};
}

}  // namespace tensormill::distributed
