// Runs the rules of one op for a node of another: one that is an older spelling of it, or has it as a part. The rules
// read the node's own attributes, so it must have all that they need.
#pragma once

#include <string_view>
#include <vector>

#include "ops/family.h"

namespace tensormill::ops {

// The shape of the first output, if the other op were given the node's first inputs and no more.
inline Shape infer_as(std::string_view other, const Inference& op, int inputs) {
  const Inference inner(op.node(), op.inputs().first(inputs), [&](int index) { return op.value(index); });
  return OpRegistry::global().find(other).shape_rule()(inner).front();
}

// The first output for these inputs, which must have the shape of the node's own.
inline Value lower_as(std::string_view other, const Lowering& op, const std::vector<Value>& inputs) {
  const Shape shape = op.output_dims();
  Lowering inner(op.node(), op.builder(), inputs, {&shape, 1});
  return OpRegistry::global().find(other).lowering()(inner).front();
}

}  // namespace tensormill::ops
