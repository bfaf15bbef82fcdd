// Products in bfloat16, among values that stay float32.
#pragma once

#include <absl/functional/function_ref.h>

#include <optional>

#include "compiler/program.h"

namespace tensormill::ir {

// Each float32 product whose origin `is_chosen` rounds its operands to bfloat16, sums in float32, and rounds its result
// to bfloat16. That is the form of a product of bfloat16 tensors, so a device needs to know only the one.
Program round_products(Program program, absl::FunctionRef<bool(int origin)> is_chosen);

// For a device that keeps weights between runs. Where a product's weights are a constant or an input with a
// revision, by way of bfloat16, the product reads that array itself, which may be float32 or bfloat16, and must round
// it. Gives nothing if there is no such product.
std::optional<Program> leave_rounding_to_products(const Program& program);

// Whether that pass chose this product.
inline bool rounds_its_weights(const Instruction& product) { return product.fn == Fn::kCast; }

}  // namespace tensormill::ir
