#include "graph/holding_kernels.h"

#include "graph/arguments.h"

namespace tensormill {

std::vector<bool> held_inputs(const Node& node) {
  std::vector<bool> held;
  for (const Argument& input : flatten(node.op().inputs(), node.attrs())) {
    const AttrDef* const type = node.op().find_attr(input.def->type_attr);
    held.push_back(type != nullptr && type->allowed_types.contains(DType::kFloat32));
  }
  return held;
}

}  // namespace tensormill
