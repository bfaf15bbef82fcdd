// What the ops of linear algebra share: kernels that work on one matrix of a batch at a time, shape rules, and
// shorthand for gradients.
#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <complex>
#include <functional>
#include <vector>

#include "ops/math/elementwise.h"

namespace tensormill::ops {

using WideComplex = std::complex<double>;

inline double conjugate(double x) { return x; }
inline WideComplex conjugate(WideComplex x) { return std::conj(x); }

// Column-major, as LAPACK wants it. T is double or WideComplex. A vector is one column.
template <typename T>
struct Matrix {
  Matrix(int rows, int columns) : rows(rows), columns(columns), elements(static_cast<size_t>(rows) * columns) {}

  static Matrix identity(int rows, int columns) {
    Matrix result(rows, columns);
    for (int i = 0; i < std::min(rows, columns); ++i) result(i, i) = 1;
    return result;
  }

  T& operator()(int row, int column) { return elements[row + static_cast<size_t>(column) * rows]; }
  T operator()(int row, int column) const { return elements[row + static_cast<size_t>(column) * rows]; }
  T* data() { return elements.data(); }
  int stride() const { return std::max(rows, 1); }

  bool is_finite() const {
    return std::ranges::all_of(elements, [](T x) { return std::isfinite(std::abs(x)); });
  }

  // Cropped, or padded with zeros.
  Matrix resized(int new_rows, int new_columns) const {
    Matrix result(new_rows, new_columns);
    for (size_t j = 0; j < static_cast<size_t>(std::min(columns, new_columns)); ++j) {
      std::copy_n(elements.data() + j * rows, std::min(rows, new_rows), result.data() + j * new_rows);
    }
    return result;
  }

  Matrix adjoint() const {
    Matrix result(columns, rows);
    for (int j = 0; j < columns; ++j) {
      for (int i = 0; i < rows; ++i) result(j, i) = conjugate((*this)(i, j));
    }
    return result;
  }

  // With zeros below the diagonal.
  Matrix upper() && {
    for (int j = 0; j < columns; ++j) {
      for (int i = j + 1; i < rows; ++i) (*this)(i, j) = 0;
    }
    return std::move(*this);
  }

  int rows;
  int columns;
  absl::InlinedVector<T, 16> elements;  // A batch of tiny matrices allocates nothing for them.
};

template <typename T>
using Matrices = absl::InlinedVector<Matrix<T>, 3>;

// A list in braces would copy them.
template <typename T, typename... Others>
Matrices<T> listed(Matrix<T> first, Others... others) {
  Matrices<T> matrices;
  matrices.push_back(std::move(first));
  (matrices.push_back(std::move(others)), ...);
  return matrices;
}

// From one matrix of each of the op's first two inputs, which it may overwrite, to one for each output. Giving none
// fills the outputs with NaN. Outputs past those given are unused.
template <typename T>
using MatrixFunction = Matrices<T> (*)(const KernelContext& op, Matrices<T>& inputs);

// Applies a function over the inputs' batches, which broadcast. Without `real`, real matrices are made complex.
OpDef::Kernel on_matrices(MatrixFunction<double> real, MatrixFunction<WideComplex> complex);

// Starts the definition of an op on matrices of type T.
OpDef& matrix_op(OpRegistry& registry, const char* name, std::initializer_list<const char*> inputs,
                 std::initializer_list<const char*> outputs);

// Shape rules. Each throws unless it is given matrices.
Shape batch_shape(const Shape& matrices);
Shape in_batch(const Shape& matrices, const Dims& dims);  // The batch's axes, and then `dims`.
Shape square_shape(const Shape& matrices);

// Gradients.
enum class Form : uint8_t { kPlain, kAdjoint };
Output product(Output a, Output b, Form a_form = Form::kPlain, Form b_form = Form::kPlain);
Output adjoint(Output a);
Output band(Output a, int64_t below, int64_t above);
Output lower_with_half_diagonal(Output a);
Output expand(Output x, int64_t axis);
Output side_by_side(Output a, Output b, int64_t axis);
Output triangular_solve(Output a, Output b, bool is_lower, Form form);

}  // namespace tensormill::ops
