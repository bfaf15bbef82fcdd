// The hash of StringToHashBucket, which also places the keys of a dense table.
#pragma once

#include <cstdint>
#include <string_view>

namespace tensormill::ops {

uint64_t murmur_hash(std::string_view bytes);

}  // namespace tensormill::ops
