// The language that lowerings are written in: arrays with exact extents, and NumPy's operators on them. Each call adds
// instructions to the operands' Builder. Extents must already be valid, which an op's shape rule sees to.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"
#include "compiler/contraction.h"
#include "compiler/layout.h"
#include "compiler/scalar_function.h"

namespace tensormill::ir {

class Builder;

class Value {
 public:
  Value() = default;  // No value at all: false as a condition.
  Value(Builder& builder, int32_t id, Dims dims) : builder_(&builder), id_(id), dims_(std::move(dims)) {}

  explicit operator bool() const { return builder_ != nullptr; }
  Builder& builder() const { return *builder_; }
  int32_t id() const { return id_; }
  DType dtype() const;
  const Dims& dims() const { return dims_; }
  int64_t dim(int64_t axis) const { return dims_[normalize_axis(axis, rank())]; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t size() const { return element_count(dims_); }

 private:
  Builder* builder_ = nullptr;
  int32_t id_ = -1;
  Dims dims_;
};

// A Value, or a number that takes the dtype of the Value beside it.
struct Operand {
  Operand(Value value) : value(std::move(value)) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : real(static_cast<double>(number)), integer(std::is_integral_v<T> ? number : 0) {
    is_integer = std::is_integral_v<T>;
  }

  Value value;
  double real = 0;
  int64_t integer = 0;
  bool is_integer = false;
};

// Sources.

Value constant(Builder& builder, const Tensor& tensor);
Value full(Builder& builder, DType dtype, const Dims& dims, const Operand& number);
Value full_like(const Value& like, const Operand& number);
Value undefined(Builder& builder, DType dtype, const Dims& dims);  // For write() to fill.
Value iota(Builder& builder, const Layout& layout);                // Its positions, as int64.
Value iota(Builder& builder, const Dims& dims, int axis);          // Each element's index on one axis, as int64.

// Elementwise, with broadcasting. scalar_function.h says what each does. Half-precision operands are widened to float32
// and the result rounded; to round a formula only once, write cast(formula(widen(x)), x.dtype()).

Value map(Fn fn, const Value& x);
Value map(Fn fn, const Operand& x, const Operand& y);
Value cast(const Value& x, DType dtype);
Value bitcast(const Value& x, DType dtype);
Value widen(const Value& x);  // Float32 for a half-precision x; otherwise x.
Value select(const Value& condition, const Operand& x, const Operand& y);

inline Value operator-(const Value& x) { return map(Fn::kNeg, x); }
inline Value operator~(const Value& x) { return map(Fn::kNot, x); }
inline Value operator+(const Operand& x, const Operand& y) { return map(Fn::kAdd, x, y); }
inline Value operator-(const Operand& x, const Operand& y) { return map(Fn::kSub, x, y); }
inline Value operator*(const Operand& x, const Operand& y) { return map(Fn::kMul, x, y); }
inline Value operator/(const Operand& x, const Operand& y) { return map(Fn::kDiv, x, y); }
inline Value operator%(const Operand& x, const Operand& y) { return map(Fn::kRem, x, y); }
inline Value operator&(const Operand& x, const Operand& y) { return map(Fn::kAnd, x, y); }
inline Value operator|(const Operand& x, const Operand& y) { return map(Fn::kOr, x, y); }
inline Value operator^(const Operand& x, const Operand& y) { return map(Fn::kXor, x, y); }
inline Value operator<<(const Operand& x, const Operand& y) { return map(Fn::kShiftLeft, x, y); }
inline Value operator>>(const Operand& x, const Operand& y) { return map(Fn::kShiftRight, x, y); }
inline Value operator<(const Operand& x, const Operand& y) { return map(Fn::kLess, x, y); }
inline Value operator<=(const Operand& x, const Operand& y) { return map(Fn::kLessEqual, x, y); }
inline Value operator>(const Operand& x, const Operand& y) { return y < x; }
inline Value operator>=(const Operand& x, const Operand& y) { return y <= x; }
inline Value equal(const Operand& x, const Operand& y) { return map(Fn::kEqual, x, y); }
inline Value not_equal(const Operand& x, const Operand& y) { return map(Fn::kNotEqual, x, y); }
inline Value minimum(const Operand& x, const Operand& y) { return map(Fn::kMin, x, y); }
inline Value maximum(const Operand& x, const Operand& y) { return map(Fn::kMax, x, y); }
inline Value pow(const Operand& x, const Operand& y) { return map(Fn::kPow, x, y); }
inline Value abs(const Value& x) { return map(Fn::kAbs, x); }
inline Value floor(const Value& x) { return map(Fn::kFloor, x); }
inline Value sqrt(const Value& x) { return map(Fn::kSqrt, x); }
inline Value exp(const Value& x) { return map(Fn::kExp, x); }
inline Value expm1(const Value& x) { return map(Fn::kExpm1, x); }
inline Value log(const Value& x) { return map(Fn::kLog, x); }
inline Value log1p(const Value& x) { return map(Fn::kLog1p, x); }
inline Value tanh(const Value& x) { return map(Fn::kTanh, x); }
inline Value sigmoid(const Value& x) { return map(Fn::kSigmoid, x); }
inline Value sin(const Value& x) { return map(Fn::kSin, x); }
inline Value cos(const Value& x) { return map(Fn::kCos, x); }

// The two primitives that move elements. `offsets` is int64, broadcasts to the layout's extents, and must keep every
// position inside the array: see checked_indices.

// The elements of flat x at the layout's positions (plus offsets), with the layout's extents.
Value read(const Value& x, const Layout& layout, const Value& offsets = {});

// `base`, after combining x, broadcast to the layout's extents, into the layout's positions (plus offsets) in order.
// `fn` is kCopy, kAdd, kMul, kMin, kMax, kAnd or kOr. It works in place when nothing else needs `base`.
Value write(Fn fn, const Value& base, const Value& x, const Layout& layout, const Value& offsets = {});

// Built from those two. Axes count from the front.

Value reshape(const Value& x, Dims dims);
Value broadcast_to(const Value& x, const Dims& dims);
Value transpose(const Value& x, const Dims& permutation);
Layout slice_layout(const Dims& dims, const Dims& begin, const Dims& extents, const Dims& steps = {});
Value slice(const Value& x, const Dims& begin, const Dims& extents, const Dims& steps = {});
Value concat(std::span<const Value> parts, int axis);
Value pad(const Value& x, const Dims& before, const Dims& after, const Operand& filler);

// `fn` is as for write(), but not kCopy. Float32 sums are kept in float64, so they are accurate along every axis.
Value reduce(Fn fn, const Value& x, const Dims& axes, bool keep_dims = false);
inline Value sum(const Value& x, const Dims& axes, bool keep_dims = false) {
  return reduce(Fn::kAdd, x, axes, keep_dims);
}

// x.dims[:axis] + indices.dims + x.dims[axis + 1:], for indices that are in range.
Value gather(const Value& x, const Value& indices, int axis);

// `base`, with each row of `updates` combined into the row that its index names, for indices that are in range.
Value scatter(Fn fn, const Value& base, const Value& indices, const Value& updates);

// Contractions, on any number dtype. The result is [batch, m, n], or the array that the pass computes.

Value dot(const Value& a, const Value& b, const Dot& geometry);
Value convolve(const Value& first, const Value& second, const Convolution& geometry);

// Errors that depend on the data.

// Fails the step if any element of `ok` is false. In the message, each "{}" shows a witness (broadcast to `ok`) at the
// first such element.
void check(const Value& ok, std::string message, const std::vector<Value>& witnesses = {},
           Code code = Code::kInvalidArgument);

// Fails the step unless every index is in [0, limit). The result is int64, and safe to use even before the check runs.
Value checked_indices(const Value& indices, int64_t limit, const std::string& name = "indices");

}  // namespace tensormill::ir
