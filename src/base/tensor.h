// A dense row-major array. Copies share their elements, which only the tensor's maker may write.
//
// The elements are in the host's memory unless memory() says otherwise. Only the runtime meets such tensors, and the
// few kernels that ask for them. It may copy and reshape them, but not look at their elements.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/dtype.h"
#include "base/shape.h"

namespace tensormill {

class DeviceMemory;

// What an element of a resource or variant tensor points to: a queue, or a list of tensors.
class Object {
 public:
  virtual ~Object() = default;
};
using Handle = std::shared_ptr<Object>;

template <typename T>
inline constexpr DType dtype_of = DType::kInvalid;
template <>
inline constexpr DType dtype_of<bool> = DType::kBool;
template <>
inline constexpr DType dtype_of<int32_t> = DType::kInt32;
template <>
inline constexpr DType dtype_of<int64_t> = DType::kInt64;
template <>
inline constexpr DType dtype_of<uint64_t> = DType::kUInt64;
template <>
inline constexpr DType dtype_of<float> = DType::kFloat32;
template <>
inline constexpr DType dtype_of<double> = DType::kFloat64;
template <>
inline constexpr DType dtype_of<std::string> = DType::kString;

class Tensor {
 public:
  Tensor() = default;  // No tensor at all: false as a condition.

  // Numbers start uninitialised; strings and handles start empty.
  Tensor(DType dtype, Dims dims);

  // Null stands for the host, where strings and handles always are.
  Tensor(DType dtype, Dims dims, DeviceMemory* memory);

  // A view of plain elements that someone else owns and may later change, such as a fed NumPy array.
  static Tensor borrow(DType dtype, Dims dims, const void* data);

  // Every element is `value`, converted to `dtype`.
  static Tensor filled(DType dtype, Dims dims, double value);

  // A vector of integers, converted to `dtype`. Throws if one does not fit.
  static Tensor of_integers(DType dtype, const Dims& values);

  template <typename T>
    requires(dtype_of<T> != DType::kInvalid)
  static Tensor scalar(T value) {
    Tensor tensor(dtype_of<T>, {});
    *tensor.data<T>() = std::move(value);
    return tensor;
  }

  explicit operator bool() const { return dtype_ != DType::kInvalid; }
  DType dtype() const { return dtype_; }
  const Dims& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t size() const { return size_; }
  size_t bytes() const { return size_ * size_of(dtype_); }
  DeviceMemory* memory() const { return memory_; }

  template <typename T = void>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  template <typename T>
  std::span<T> elements() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }

  // The elements of an integer or bool tensor.
  Dims integers() const;

  // One element of a real or bool tensor.
  double number(int64_t index = 0) const;

  // The same elements under other extents.
  Tensor reshaped(Dims dims) const;

  Tensor clone() const;

  // This tensor, or a copy if its elements are elsewhere.
  Tensor in(DeviceMemory* memory) const;
  Tensor on_host() const { return in(nullptr); }

  // A view that counts as borrowed, of elements that this tensor's owner will go on to change.
  Tensor lent() const;

  // A tensor that is safe to keep beyond the current call: this one, or a clone if it is borrowed.
  Tensor owned() const { return borrowed_ ? clone() : *this; }

  // Whether nothing else can see these elements.
  bool is_sole_owner() const { return !borrowed_ && data_.use_count() == 1; }

  // The same dtype, extents and bits.
  bool operator==(const Tensor& other) const;

 private:
  std::shared_ptr<void> data_;
  Dims dims_;
  int64_t size_ = 0;
  DeviceMemory* memory_ = nullptr;
  DType dtype_ = DType::kInvalid;
  bool borrowed_ = false;
};

// Copies `count` elements between tensors of one dtype, in any memories, at positions counted in row-major order.
void copy_elements(const Tensor& from, int64_t from_index, const Tensor& to, int64_t to_index, int64_t count);

// The first few elements, as in "[1 2 3 ...]".
std::string to_string(const Tensor& tensor, int64_t limit = 8);

}  // namespace tensormill
