#include "ops/control_flow/tensor_list.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/tensor_rows.h"
#include "ops/control_flow/variant_sums.h"

namespace tensormill::ops {
namespace {

Shape agreed(const Shape& a, const Shape& b) {
  if (!a.is_compatible_with(b)) {
    throw invalid_argument("Incompatible shapes for the elements of a list: {} and {}", to_string(a), to_string(b));
  }
  return merge(a, b);
}

void require_fit(const Shape& shape, const Tensor& element) {
  if (!shape.admits(element.dims())) agreed(shape, element.dims());  // It throws.
}

Shape with_length(const Shape& shape, int64_t length) {
  if (!shape.has_rank()) return shape;
  if (shape.rank() == 0) throw invalid_argument("Scalars cannot be concatenated");
  Dims dims = shape.dims();
  dims.front() = length;
  return dims;
}

}  // namespace

TensorList::TensorList(DType dtype, Shape element_shape, TensorSequence elements, int64_t capacity)
    : dtype_(dtype), element_shape_(std::move(element_shape)), elements_(std::move(elements)), capacity_(capacity) {}

const TensorList& TensorList::in(const Tensor& handle) {
  const auto* list = handle.size() == 1 ? dynamic_cast<const TensorList*>(handle.data<Handle>()->get()) : nullptr;
  if (list == nullptr) throw invalid_argument("The input is not a list of tensors");
  return *list;
}

const TensorList& TensorList::in(const Tensor& handle, DType dtype) {
  const TensorList& list = in(handle);
  if (list.dtype_ != dtype) {
    throw invalid_argument("The list holds {}, not {}", to_string(list.dtype_), to_string(dtype));
  }
  return list;
}

Tensor TensorList::handle() const {
  Tensor handle(DType::kVariant, {});
  *handle.data<Handle>() = std::make_shared<TensorList>(*this);
  return handle;
}

void TensorList::check_index(int64_t index) const {
  if (index < 0 || index >= size()) throw invalid_argument("Index {} is outside a list of {} elements", index, size());
}

Tensor TensorList::admitted(const Tensor& element) const {
  require_fit(element_shape_, element);
  return element.owned();
}

TensorList TensorList::pushed(const Tensor& element) const {
  if (capacity_ >= 0 && size() >= capacity_) throw invalid_argument("The list is full, with {} elements", size());
  return with(elements_.pushed(admitted(element)));
}

TensorList TensorList::popped() const {
  if (size() == 0) throw invalid_argument("Trying to pop from an empty list");
  return with(elements_.popped());
}

TensorList TensorList::replaced(int64_t index, const Tensor& element) const {
  check_index(index);
  return with(elements_.replaced(index, admitted(element)));
}

TensorList TensorList::resized(int64_t size) const {
  if (size < 0) throw invalid_argument("A list cannot have {} elements", size);
  TensorSequence elements = elements_;
  if (size > 2 * elements.size()) {  // Unset elements are free only in a new sequence.
    elements = TensorSequence::unset(size);
    for (int64_t i = 0; i < elements_.size(); ++i) elements = elements.replaced(i, elements_[i]);
  }
  while (elements.size() < size) elements = elements.pushed({});
  while (elements.size() > size) elements = elements.popped();
  return with(std::move(elements));
}

TensorList TensorList::scattered(const Dims& indices, const std::vector<Tensor>& elements) const {
  const int64_t last = indices.empty() ? -1 : std::ranges::max(indices);
  TensorList list = last < size() ? *this : resized(last + 1);
  for (size_t i = 0; i < indices.size(); ++i) list = list.replaced(indices[i], elements[i]);
  return list;
}

TensorList TensorList::followed_by(const TensorList& other) const {
  TensorSequence elements = elements_;
  for (const Tensor& element : other.elements_.elements()) elements = elements.pushed(element);
  return {dtype_, agreed(element_shape_, other.element_shape_), std::move(elements)};
}

Tensor TensorList::filled_in(const Tensor& element, const Shape& shape) const {
  if (element) {
    require_fit(shape, element);
    return element;
  }
  if (!shape.is_known()) {
    throw invalid_argument("An element of the list was never written, and its shape {} is not known", to_string(shape));
  }
  return kPlainTypes.contains(dtype_) ? Tensor::filled(dtype_, shape.dims(), 0) : Tensor(dtype_, shape.dims());
}

Tensor TensorList::get(int64_t index, const Shape& shape) const {
  check_index(index);
  Tensor element = elements_[index];
  if (element && shape.admits(element.dims()) && element_shape_.admits(element.dims())) return element;
  return filled_in(element, agreed(element_shape_, shape));
}

Tensor TensorList::stacked(std::vector<Tensor> rows, const Shape& shape) const {
  Shape row_shape = agreed(element_shape_, shape);
  for (const Tensor& row : rows) {
    if (row) row_shape = agreed(row_shape, row.dims());
  }
  for (Tensor& row : rows) row = filled_in(row, row_shape);
  if (!row_shape.is_known()) {
    throw invalid_argument("Cannot stack no elements, as their shape {} is not known", to_string(row_shape));
  }
  return tensormill::stack(dtype_, row_shape.dims(), rows);
}

Tensor TensorList::gather(const Dims& indices, const Shape& shape) const {
  std::vector<Tensor> rows;
  for (const int64_t index : indices) {
    check_index(index);
    rows.push_back(elements_[index]);
  }
  return stacked(std::move(rows), shape);
}

Tensor TensorList::stack(const Shape& shape) const { return stacked(elements_.elements(), shape); }

std::pair<Tensor, Dims> TensorList::concatenate(const Shape& shape, const Dims& lengths) const {
  std::vector<Tensor> parts = elements_.elements();
  Shape any_length = agreed(with_length(element_shape_, kUnknown), with_length(shape, kUnknown));
  for (const Tensor& part : parts) {
    if (part) any_length = agreed(any_length, with_length(part.dims(), kUnknown));
  }
  Dims actual;
  int64_t total = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i])
      parts[i] = filled_in({}, with_length(any_length, i < lengths.size() ? lengths[i] : element_shape_[0]));
    total += actual.emplace_back(parts[i].dims().front());
  }
  const Shape whole = with_length(any_length, total);
  if (!whole.is_known()) {
    throw invalid_argument("Cannot concatenate no elements, as their shape {} is not known", to_string(any_length));
  }
  return {join(dtype_, whole.dims(), parts), std::move(actual)};
}

TensorList TensorList::zeros() const {
  if (dtype_ != DType::kVariant) return with(TensorSequence::unset(size()));
  TensorSequence lists;  // An unset element would forget the length of its list.
  for (const Tensor& list : elements_.elements()) lists = lists.pushed(list ? zeroed(list) : list);
  return with(std::move(lists));
}

TensorList TensorList::plus(KernelContext& op, const TensorList& other) const {
  if (dtype_ != other.dtype_ || size() != other.size()) {
    throw invalid_argument("Cannot add a list of {} {} to one of {} {}", size(), to_string(dtype_), other.size(),
                           to_string(other.dtype_));
  }
  const auto add = [&](const Tensor& a, const Tensor& b) { return added(op, a, b); };
  return {dtype_, either(element_shape_, other.element_shape_), elements_.combined(other.elements_, add), capacity_};
}

}  // namespace tensormill::ops
