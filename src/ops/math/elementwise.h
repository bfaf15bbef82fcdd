// What the families of elementwise ops share: a few formulas, and the way that their gradients are written.
#pragma once

#include <limits>
#include <vector>

#include "ops/family.h"

namespace tensormill::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr DTypeSet kInexactTypes = kFloatTypes | kComplexTypes;

inline Value is_nan(const Value& x) { return not_equal(x, x); }
inline Value is_finite(const Value& x) { return abs(x) < kInfinity; }

// Lowerings that apply a formula to an op's inputs. In half precision it works in float32 and rounds once.
OpDef::LoweringRule formula(Value (*of)(const Value&));
OpDef::LoweringRule formula(Value (*of)(const Value&, const Value&));

inline Shape merge_inputs(const Inference& op) { return merge(op.input(0), op.input(1)); }

// Both leave real numbers as they are.
Value conjugate(const Value& x);
Output conjugate(Output x);

// SelectV2. One of x and y may be a number.
Output where(Output condition, Term x, Term y);

// The gradient of one input of an op.
using Partial = Output (*)(Backprop&);

inline Output unchanged(Backprop& op) { return op.grad(); }

// A gradient rule from a Partial, or null, for each input. It builds only those that are needed. For complex
// numbers the op must be analytic: a Partial multiplies by the plain derivative, and the rule conjugates that.
OpDef::GradientRule partials(std::vector<Partial> rules);

// The same for an op that broadcasts its inputs: each Partial has the output's shape, and is summed to its input's.
OpDef::GradientRule broadcast_partials(std::vector<Partial> rules);

// For each element of an array of extents `to`, the position that broadcasting takes it from in one of extents `from`.
std::vector<int64_t> broadcast_positions(const Dims& from, const Dims& to);

// Sums a gradient over the axes that broadcasting gave to an operand.
Output sum_over_broadcast(Output gradient, Output operand);

}  // namespace tensormill::ops
