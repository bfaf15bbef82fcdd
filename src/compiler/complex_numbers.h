// Compiled code has no complex type. Lowerings compute on complex values all the same, and a pass then rewrites their
// program as arithmetic on the real and imaginary parts.
#pragma once

#include <optional>

#include "compiler/program.h"
#include "compiler/value.h"

namespace tensormill::ir {

Value real_part(const Value& z);
Value imaginary_part(const Value& z);
Value make_complex(const Value& real, const Value& imaginary);  // With broadcasting.

// The distance of (x, y) from the origin, with no overflow or underflow on the way.
Value hypot(const Value& x, const Value& y);

// The same program on real numbers: a complex input or output has twice as many elements, in the same memory. Gives
// nothing if the program has no complex numbers, or applies a function to them that only the evaluator knows.
std::optional<Program> split_complex_numbers(const Program& program);

}  // namespace tensormill::ir
