// Finding repeated indices without sorting them.
#pragma once

#include <string>
#include <utility>

#include "compiler/value.h"

namespace tensormill::ops {

// Fails the step if a vector of indices in [0, limit) holds one twice; "{}" in the message shows it. The result has
// the place of each index in that index's element, and its other elements are undefined.
inline ir::Value check_distinct(const ir::Value& indices, int64_t limit, std::string message,
                                Code code = Code::kInvalidArgument) {
  ir::Builder& builder = indices.builder();
  // The table is touched at random, so the smaller it is, the more of it is in the cache.
  const DType dtype = indices.size() <= INT32_MAX ? DType::kInt32 : DType::kInt64;
  const ir::Value places = cast(iota(builder, indices.dims(), 0), dtype);
  const ir::Value inverse = scatter(ir::Fn::kCopy, undefined(builder, dtype, {limit}), indices, places);
  // Of two equal indices, only one can read its own place back.
  check(equal(gather(inverse, indices, 0), places), std::move(message), {indices}, code);
  return inverse;
}

}  // namespace tensormill::ops
