#include "graph/moving_slices.h"

#include <bit>
#include <cstdint>

#include "graph/op_def.h"

namespace tensormill {

bool has_only_indices(const Node& node) {
  if (node.op().find_attr("shrink_axis_mask") == nullptr) return false;
  const auto mask = [&](const char* name) { return static_cast<uint64_t>(node.attr<int64_t>(name)); };
  const uint64_t fixed = mask("shrink_axis_mask") | mask("ellipsis_mask") | mask("new_axis_mask") |
                         (mask("begin_mask") & mask("end_mask"));
  const Shape& begin = node.input(1).shape();
  return begin.is_known() && begin.size() <= std::countr_one(fixed);
}

}  // namespace tensormill
