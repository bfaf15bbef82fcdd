// What a link carries: a serialized Envelope, and beside it the large tensors, which are never copied into a message.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace tensormill::distributed {

struct Parcel {
  std::string head;
  std::vector<Tensor> bulk;  // Of plain dtypes, on the host. They arrive as vectors.
};

// Room for a part that a peer has announced.
Tensor room_for(int32_t dtype_number, uint64_t bytes);

}  // namespace tensormill::distributed
