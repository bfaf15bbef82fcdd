// A library can add a bias as it stores a dot's result, which saves a pass over memory if nothing else needs that pass.
#pragma once

#include <absl/functional/function_ref.h>

#include "compiler/schedule.h"

namespace tensormill::ir {

// Joins a dot with the nest that alone reads its result, if that nest only adds a vector to each row and `has_library`
// agrees. The call then has that vector as its third operand.
void fold_biases(Schedule& schedule, absl::FunctionRef<bool(const Dot&, DType)> has_library);

inline bool has_bias(const Call& call) { return call.instruction.fn == Fn::kAdd; }

// How many of a product's operands it reads. One more is scratch memory.
inline size_t input_count(const Call& call) { return has_bias(call) ? 3 : 2; }

}  // namespace tensormill::ir
