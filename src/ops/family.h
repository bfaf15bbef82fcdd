// What a file of op definitions includes.
#pragma once

#include "compiler/value.h"    // IWYU pragma: export
#include "graph/expression.h"  // IWYU pragma: export
#include "graph/op_def.h"      // IWYU pragma: export

namespace tensormill::ops {

using ir::Fn;
using ir::Value;

// Common shape rules.
inline Shape same_as_input(const Inference& op) { return op.input(0); }
inline Shape scalar_shape(const Inference& /*op*/) { return Shape::scalar(); }
inline Shape broadcast_inputs(const Inference& op) { return broadcast(op.input(0), op.input(1)); }

}  // namespace tensormill::ops
