#include "client/input.h"

#include <algorithm>
#include <cstring>

#include "graph/scope.h"

namespace tensormill::client {
namespace {

bool converts(DType from, DType to) {
  if (kIntegerTypes.contains(from)) return kNumberTypes.contains(to);
  return kFloatTypes.contains(from) && (kFloatTypes | kComplexTypes).contains(to);
}

Tensor converted(const Tensor& literal, DType dtype) {
  if (literal.dtype() == dtype) return literal;
  if (literal.size() > 0 && !converts(literal.dtype(), dtype)) {
    throw DTypeError(fmt::format("Expected {}, but got {}", to_string(dtype), to_string(literal)));
  }
  if (literal.size() == 0) return {dtype, literal.dims()};
  if (kIntegerTypes.contains(dtype)) {
    // of_integers() sees both as 64 bits, which hides a change of sign.
    const Dims values = literal.integers();
    if (kUnsignedTypes.contains(literal.dtype()) != kUnsignedTypes.contains(dtype) && std::ranges::min(values) < 0) {
      throw invalid_argument("{} does not fit in {}", to_string(literal), to_string(dtype));
    }
    return Tensor::of_integers(dtype, values).reshaped(literal.dims());
  }
  Tensor result(dtype, literal.dims());
  for (int64_t i = 0; i < result.size(); ++i) {
    if (dtype == DType::kFloat32) {
      result.data<float>()[i] = static_cast<float>(literal.number(i));
    } else {
      copy_elements(Tensor::filled(dtype, {}, literal.number(i)), 0, result, i, 1);
    }
  }
  return result;
}

Tensor stacked(const std::vector<Input>& items, DType dtype) {
  if (items.empty()) return {dtype, {0}};
  std::vector<Tensor> rows;
  for (const Input& item : items) rows.push_back(item.to_tensor(dtype));
  Dims dims = rows.front().dims();
  dims.insert(dims.begin(), std::ssize(rows));
  Tensor result(dtype, dims);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    if (rows[i].dims() != rows.front().dims()) {
      throw invalid_argument("Items in braces must have one shape, but these have {} and {}",
                             to_string(rows.front().dims()), to_string(rows[i].dims()));
    }
    require_dtype(rows[i], dtype);
    copy_elements(rows[i], 0, result, i * rows[i].size(), rows[i].size());
  }
  return result;
}

}  // namespace

Input::Input(Output output) : output_(output) {
  if (!output) throw invalid_argument("An input is an empty Output");
  usual_dtype_ = output.dtype();
}

Input::Input(Tensor tensor) : tensor_(std::move(tensor)), usual_dtype_(tensor_.dtype()) {
  if (!tensor_) throw invalid_argument("An input is an empty Tensor");
}

Input::Input(const Dims& integers) : tensor_(Tensor::of_integers(DType::kInt64, integers)), is_literal_(true) {
  const bool is_narrow = std::ranges::all_of(integers, [](int64_t n) { return n == static_cast<int32_t>(n); });
  usual_dtype_ = is_narrow ? DType::kInt32 : DType::kInt64;
}

Input::Input(std::initializer_list<Input> items) : items_(items) {
  usual_dtype_ = fixed_dtype();
  if (usual_dtype_ != DType::kInvalid) return;
  for (const Input& item : items_) usual_dtype_ = common_dtype(usual_dtype_, item.usual_dtype_);
}

Input::Input(const void* scalar, Dims dims, DType dtype)
    : tensor_(dtype, std::move(dims)), usual_dtype_(dtype), is_literal_(true) {
  if (scalar == nullptr) return;
  if (dtype == DType::kString) {
    *tensor_.data<std::string>() = *static_cast<const std::string*>(scalar);
  } else {
    std::memcpy(tensor_.data(), scalar, tensor_.bytes());
  }
}

tensormill::Graph* Input::graph() const {
  for (const Input& item : items_) {
    if (tensormill::Graph* graph = item.graph()) return graph;
  }
  return output_ ? &output_.graph() : nullptr;
}

DType Input::fixed_dtype() const {
  for (const Input& item : items_) {
    if (const DType dtype = item.fixed_dtype(); dtype != DType::kInvalid) return dtype;
  }
  if (output_) return output_.dtype();
  return is_literal_ ? DType::kInvalid : tensor_.dtype();
}

Tensor Input::to_tensor(DType dtype) const {
  if (output_) throw invalid_argument("Expected data, but got '{}', a value of the graph", output_.name());
  if (dtype == DType::kInvalid) dtype = usual_dtype_ == DType::kInvalid ? DType::kFloat32 : usual_dtype_;
  if (!tensor_) return stacked(items_, dtype);
  return is_literal_ ? converted(tensor_, dtype) : tensor_;
}

Output Input::to_output(tensormill::Graph& graph, DType dtype, const std::string& name) const {
  if (output_) return output_;
  if (this->graph() == nullptr) {
    const Tensor value = to_tensor(dtype).owned();
    return create_node(graph, "Const", {}, {{"value", value}, {"dtype", value.dtype()}}, name).output(0);
  }
  std::vector<Output> parts;
  for (const Input& item : items_) parts.push_back(item.to_output(graph, fixed_dtype()));
  return create_node(graph, "Pack", std::move(parts), {}, name).output(0);
}

DType common_dtype(DType a, DType b) {
  if (a == DType::kInvalid || a == b) return b;
  if (kIntegerTypes.contains(a) && kIntegerTypes.contains(b)) return DType::kInt64;
  return kFloatTypes.contains(b) && (kIntegerTypes.contains(a) || b == DType::kFloat64) ? b : a;
}

Tensor tensor(const Input& value, DType dtype) {
  Tensor result = value.to_tensor(dtype);
  if (dtype != DType::kInvalid) require_dtype(result, dtype);
  return result;
}

void require_dtype(const Tensor& tensor, DType dtype) {
  if (!tensor)
    throw invalid_argument("Expected {}, but the Tensor is empty, as that of a fetched node is", to_string(dtype));
  if (tensor.dtype() != dtype) {
    throw DTypeError(fmt::format("Expected {}, but the tensor is {}", to_string(dtype), to_string(tensor.dtype())));
  }
}

void require_one_element(const Tensor& tensor) {
  if (tensor.size() != 1) throw invalid_argument("Expected one element, but the shape is {}", to_string(tensor.dims()));
}

}  // namespace tensormill::client
