// What the variant scalars of the TensorList ops hold. A list never changes once it is in a tensor. Each element
// stays in the memory that it came in.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "graph/op_contexts.h"
#include "ops/control_flow/tensor_sequence.h"

namespace tensormill::ops {

class TensorList final : public Object {
 public:
  // A negative capacity is no limit.
  TensorList(DType dtype, Shape element_shape, TensorSequence elements, int64_t capacity = -1);

  // They throw unless the tensor holds one list, and one of that dtype.
  static const TensorList& in(const Tensor& handle);
  static const TensorList& in(const Tensor& handle, DType dtype);

  Tensor handle() const;

  DType dtype() const { return dtype_; }
  const Shape& element_shape() const { return element_shape_; }
  int64_t size() const { return elements_.size(); }
  const TensorSequence& elements() const { return elements_; }

  // Edits. They check indices and shapes, and keep their own copy of a borrowed element.
  TensorList pushed(const Tensor& element) const;
  TensorList popped() const;
  TensorList replaced(int64_t index, const Tensor& element) const;
  TensorList resized(int64_t size) const;
  TensorList scattered(const Dims& indices, const std::vector<Tensor>& elements) const;  // It grows to fit.
  TensorList followed_by(const TensorList& other) const;

  // Reads. `shape` is what the reader knows of the elements. One that was never set is zeros, if its shape is known.
  Tensor get(int64_t index, const Shape& shape) const;
  Tensor gather(const Dims& indices, const Shape& shape) const;
  Tensor stack(const Shape& shape) const;

  // The elements joined on their first axis, and the extent of each on it. `lengths`, if not empty, gives those
  // extents for elements that were never set.
  std::pair<Tensor, Dims> concatenate(const Shape& shape, const Dims& lengths) const;

  // As a gradient.
  TensorList zeros() const;
  TensorList plus(KernelContext& op, const TensorList& other) const;

 private:
  TensorList with(TensorSequence elements) const { return {dtype_, element_shape_, std::move(elements), capacity_}; }
  void check_index(int64_t index) const;
  Tensor admitted(const Tensor& element) const;
  Tensor filled_in(const Tensor& element, const Shape& shape) const;
  Tensor stacked(std::vector<Tensor> rows, const Shape& shape) const;

  DType dtype_;
  Shape element_shape_;
  TensorSequence elements_;
  int64_t capacity_;
};

}  // namespace tensormill::ops
