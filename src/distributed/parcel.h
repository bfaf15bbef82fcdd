// What a link carries: a serialized Envelope, and beside it the large tensors, which are never copied into a message.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace tensormill::distributed {

struct Parcel {
  std::string head;
  std::vector<Tensor> bulk;  // Of plain dtypes, on the host. They arrive as vectors.
};

// Room for a part that a peer has announced.
Tensor room_for(int32_t dtype_number, uint64_t bytes);

// All of a parcel but its elements: the number of its parts, a dtype and a size for each, and its head.
std::string outline_of(const Parcel& parcel);

// The parcel of that outline, with its parts still to be filled.
Parcel room_for(std::string_view outline);

}  // namespace tensormill::distributed
