// StableHLO's operations, and the scalar functions and products of the compiler's IR in their terms. Each call adds to
// its operands' module, and one that would change nothing gives its operand.
#pragma once

#include <string>
#include <vector>

#include "compiler/contraction.h"
#include "compiler/scalar_function.h"
#include "stablehlo/module.h"

namespace tensormill::stablehlo {

// "0, 1, 2"
std::string joined(const Dims& numbers);

// An attribute: "name = array<i64: 0, 1, 2>"
std::string integers(const char* name, const Dims& numbers);

// "stablehlo." goes before the name.
Array emit(const std::string& name, std::vector<Array> operands, Type type, std::string attributes = {},
           const Block* region = nullptr);

Array constant(Module& module, const Tensor& tensor);
Array full_like(const Array& like, double number);
Array reshape(const Array& x, const Dims& dims);
Array broadcast(const Array& x, const Dims& dims, const Dims& axes);  // `axes` says where each of x's goes.
Array transpose(const Array& x, const Dims& permutation);
Array reverse(const Array& x, const Dims& axes);
Array convert(const Array& x, DType dtype);
Array concatenate(const std::vector<Array>& parts, int axis);

// A map of operands that have one shape. Only a bitcast between complex and real numbers gives another.
Array map(ir::Fn fn, DType dtype, const std::vector<Array>& operands);
inline Array map(ir::Fn fn, const Array& x, const Array& y) { return map(fn, x.dtype(), {x, y}); }
inline Array select(const Array& condition, const Array& x, const Array& y) {
  return map(ir::Fn::kSelect, x.dtype(), {condition, x, y});
}

// The region of a reduction or a scatter.
const Block* combiner(Module& module, ir::Fn fn, DType dtype);

// Operands may have any extents of the right size.
Array dot(const Array& a, const Array& b, const ir::Dot& geometry);
Array convolve(const Array& first, const Array& second, const ir::Convolution& geometry);

}  // namespace tensormill::stablehlo
