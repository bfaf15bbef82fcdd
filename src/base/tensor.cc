#include "base/tensor.h"

#include <algorithm>
#include <cstring>

#include "base/device_memory.h"
#include "base/dtype_dispatch.h"
#include "base/memory.h"

namespace tensormill {
namespace {

template <typename T>
std::shared_ptr<void> allocate_objects(int64_t count) {
  std::shared_ptr<void> memory = allocate(count * sizeof(T));
  T* objects = static_cast<T*>(memory.get());
  std::uninitialized_default_construct_n(objects, count);
  return {objects, [memory, count](T* first) { std::destroy_n(first, count); }};
}

std::shared_ptr<void> allocate_elements(DType dtype, int64_t count, DeviceMemory* memory) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, size_of(dtype), &bytes)) throw resource_exhausted("Out of memory");
  if (memory != nullptr) return memory->allocate(bytes);
  if (kPlainTypes.contains(dtype)) return allocate(bytes);
  return dtype == DType::kString ? allocate_objects<std::string>(count) : allocate_objects<Handle>(count);
}

void copy_bytes(const Tensor& from, size_t from_byte, const Tensor& to, size_t to_byte, size_t bytes) {
  const std::byte* const source = from.data<std::byte>() + from_byte;
  std::byte* const target = to.data<std::byte>() + to_byte;
  if (bytes == 0) return;
  if (from.memory() == nullptr) return to.memory()->upload(target, source, bytes);
  if (to.memory() == nullptr) return from.memory()->download(target, source, bytes);
  if (from.memory() == to.memory()) return to.memory()->copy({{{target, source}}}, bytes);
  to.memory()->copy_from(*from.memory(), {target, source}, bytes);
}

}  // namespace

Tensor::Tensor(DType dtype, Dims dims) : Tensor(dtype, std::move(dims), nullptr) {}

Tensor::Tensor(DType dtype, Dims dims, DeviceMemory* memory)
    : dims_(std::move(dims)),
      size_(element_count(dims_)),
      memory_(kPlainTypes.contains(dtype) ? memory : nullptr),
      dtype_(dtype) {
  try {
    data_ = allocate_elements(dtype, size_, memory_);
  } catch (const Error& error) {
    if (error.code() != Code::kResourceExhausted) throw;
    throw resource_exhausted("Out of memory when allocating a {} tensor of shape {}{}", to_string(dtype),
                             to_string(dims_), memory_ != nullptr ? fmt::format(". {}", error.what()) : "");
  }
}

Tensor Tensor::borrow(DType dtype, Dims dims, const void* data) {
  Tensor tensor;
  tensor.data_ = std::shared_ptr<void>(std::shared_ptr<void>(), const_cast<void*>(data));
  tensor.size_ = element_count(dims);
  tensor.dims_ = std::move(dims);
  tensor.dtype_ = dtype;
  tensor.borrowed_ = true;
  return tensor;
}

Tensor Tensor::filled(DType dtype, Dims dims, double value) {
  Tensor tensor(dtype, std::move(dims));
  dispatch(dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (HalfPrecision<T>) {
      std::ranges::fill(tensor.elements<T>(), T(static_cast<float>(value)));
    } else if constexpr (std::is_unsigned_v<T>) {
      std::ranges::fill(tensor.elements<T>(), value < 0 ? static_cast<T>(static_cast<int64_t>(value)) : T(value));
    } else if constexpr (std::is_arithmetic_v<T> || Complex<T>) {
      std::ranges::fill(tensor.elements<T>(), static_cast<T>(value));
    }
  });
  return tensor;
}

Tensor Tensor::of_integers(DType dtype, const Dims& values) {
  Tensor tensor(dtype, {std::ssize(values)});
  dispatch(dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T>) {
      std::ranges::transform(values, tensor.data<T>(), [&](int64_t value) {
        if (static_cast<int64_t>(static_cast<T>(value)) != value) {
          throw invalid_argument("{} does not fit in {}", value, to_string(dtype));
        }
        return static_cast<T>(value);
      });
    } else {
      throw internal_error("{} is no integer type", to_string(dtype));
    }
  });
  return tensor;
}

Dims Tensor::integers() const {
  return dispatch(dtype_, [&]<typename T>(std::type_identity<T>) -> Dims {
    if constexpr (std::is_integral_v<T>) return Dims(data<T>(), data<T>() + size_);
    throw invalid_argument("Expected integers, but got {}", to_string(dtype_));
  });
}

double Tensor::number(int64_t index) const {
  return dispatch(dtype_, [&]<typename T>(std::type_identity<T>) -> double {
    if constexpr (HalfPrecision<T>) return static_cast<float>(data<T>()[index]);
    if constexpr (std::is_arithmetic_v<T>) return static_cast<double>(data<T>()[index]);
    throw invalid_argument("Expected a real number, but got {}", to_string(dtype_));
  });
}

Tensor Tensor::reshaped(Dims dims) const {
  if (element_count(dims) != size_) {
    throw invalid_argument("Cannot reshape a tensor of shape {} to {}", to_string(dims_), to_string(dims));
  }
  Tensor tensor = *this;
  tensor.dims_ = std::move(dims);
  return tensor;
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, dims_, memory_);
  copy_elements(*this, 0, copy, 0, size_);
  return copy;
}

Tensor Tensor::in(DeviceMemory* memory) const {
  if (memory == memory_ || !kPlainTypes.contains(dtype_)) return *this;
  Tensor copy(dtype_, dims_, memory);
  copy_elements(*this, 0, copy, 0, size_);
  return copy;
}

Tensor Tensor::lent() const {
  Tensor view = *this;
  view.borrowed_ = true;
  return view;
}

bool Tensor::operator==(const Tensor& other) const {
  if (dtype_ != other.dtype_ || dims_ != other.dims_) return false;
  if (size_ == 0 || data() == other.data()) return true;
  if (kPlainTypes.contains(dtype_)) return std::memcmp(data(), other.data(), bytes()) == 0;
  if (dtype_ == DType::kString) return std::ranges::equal(elements<std::string>(), other.elements<std::string>());
  return std::ranges::equal(elements<Handle>(), other.elements<Handle>());
}

void copy_elements(const Tensor& from, int64_t from_index, const Tensor& to, int64_t to_index, int64_t count) {
  if (from.memory() != nullptr || to.memory() != nullptr) {
    const size_t each = size_of(from.dtype());
    return copy_bytes(from, from_index * each, to, to_index * each, count * each);
  }
  dispatch(from.dtype(), [&]<typename T>(std::type_identity<T>) {
    std::copy_n(from.data<T>() + from_index, count, to.data<T>() + to_index);
  });
}

std::string to_string(const Tensor& tensor, int64_t limit) {
  std::string text;
  for (int64_t i = 0; i < std::min(limit, tensor.size()); ++i) {
    if (i > 0) text += ' ';
    text += dispatch(tensor.dtype(), [&]<typename T>(std::type_identity<T>) -> std::string {
      const T& element = tensor.data<T>()[i];
      if constexpr (HalfPrecision<T>) {
        return fmt::format("{}", static_cast<float>(element));
      } else if constexpr (Complex<T>) {
        return fmt::format("({},{})", element.real(), element.imag());
      } else if constexpr (std::is_same_v<T, Handle>) {
        return "<handle>";
      } else {
        return fmt::format("{}", element);
      }
    });
  }
  if (tensor.size() > limit) text += " ...";
  return tensor.rank() == 0 ? text : '[' + text + ']';
}

}  // namespace tensormill
