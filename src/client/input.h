// What a caller writes for an op's input or a fed value: a value of the graph, a Tensor, or a literal such as 2, 0.5,
// "text", {{1, 2}, {3, 4}} or a std::vector. A literal has no dtype of its own, and takes the one that its place needs.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <vector>

#include "graph/graph.h"

namespace tensormill::client {

template <typename T>
concept Element = std::is_arithmetic_v<T> || std::same_as<T, std::string>;

// Unlike dtype_of, it knows every integer type.
template <Element T>
constexpr DType dtype_for() {
  if constexpr (std::is_integral_v<T> && !std::same_as<T, bool>) {
    if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::kInt8 : DType::kUInt8;
    if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::kInt16 : DType::kUInt16;
    if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::kInt32 : DType::kUInt32;
    return std::is_signed_v<T> ? DType::kInt64 : DType::kUInt64;
  } else {
    static_assert(dtype_of<T> != DType::kInvalid, "No dtype has these elements");
    return dtype_of<T>;
  }
}

class Input {
 public:
  Input(Output output);
  Input(Tensor tensor);
  Input(const char* text) : Input(std::string(text)) {}
  Input(const Dims& integers);

  // If any item is a value of the graph, as in {batch, -1}, they are stacked when the step runs.
  Input(std::initializer_list<Input> items);

  template <Element T>
  Input(const T& scalar) : Input(&scalar, Dims(), dtype_for<T>()) {
    if (std::is_floating_point_v<T>) usual_dtype_ = DType::kFloat32;
  }

  template <Element T>
  Input(const std::vector<T>& vector) : Input(nullptr, Dims{std::ssize(vector)}, dtype_for<T>()) {
    T* element = tensor_.data<T>();
    for (const T& value : vector) *element++ = value;
  }

  // The graph that it or a part of it is in, or null.
  tensormill::Graph* graph() const;

  // The dtype that it or a part of it has, or kInvalid for a literal.
  DType fixed_dtype() const;

  // Its dtype where nothing asks for another: as in Python, 1 is int32 and 1.0 is float32. `{}` has none.
  DType usual_dtype() const { return usual_dtype_; }

  // A literal is converted, and it is an error if 0.5 would become an integer, or 300 a byte. All else keeps its dtype.
  Tensor to_tensor(DType dtype) const;
  Output to_output(tensormill::Graph& graph, DType dtype, const std::string& name = "") const;

 private:
  // A literal. Without `scalar` its elements are left to fill.
  Input(const void* scalar, Dims dims, DType dtype);

  Output output_;
  Tensor tensor_;
  std::vector<Input> items_;  // If it is neither of those.
  DType usual_dtype_ = DType::kInvalid;
  bool is_literal_ = false;
};

// For an argument that is a list of tensors.
struct InputList : std::vector<Input> {
  InputList(std::initializer_list<Input> items) : vector(items) {}
  template <std::convertible_to<Input> T>
  InputList(const std::vector<T>& items) : vector(items.begin(), items.end()) {}
};

// The dtype for literals that must share one, given the usual dtype of each: 1 and 0.5 are both float32.
DType common_dtype(DType a, DType b);

// tensor({{1, 2}, {3, 4}}), tensor(0.5, DType::kFloat64), tensor(pixels).reshaped({28, 28})
Tensor tensor(const Input& value, DType dtype = DType::kInvalid);

// These throw unless the tensor has that dtype, or has just one element.
void require_dtype(const Tensor& tensor, DType dtype);
void require_one_element(const Tensor& tensor);

// A copy of its elements, in row-major order.
template <Element T>
std::vector<T> to_vector(const Tensor& tensor) {
  require_dtype(tensor, dtype_for<T>());
  return std::vector<T>(tensor.data<T>(), tensor.data<T>() + tensor.size());
}

template <Element T>
T to_scalar(const Tensor& tensor) {
  require_dtype(tensor, dtype_for<T>());
  require_one_element(tensor);
  return *tensor.data<T>();
}

}  // namespace tensormill::client
