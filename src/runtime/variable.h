// The storage of one variable in one session. Any thread may call it.
//
// Steps update the elements in place, and overlapping steps may race on them, as in TensorFlow. The tensor itself is
// replaced when its shape changes or its elements are not plain bytes; whoever still holds the old one is safe.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/tensor.h"

namespace tensormill {

class Device;

class Variable {
 public:
  Variable(std::string name, DType dtype, Shape declared_shape, Device& device)
      : name_(std::move(name)), dtype_(dtype), declared_shape_(std::move(declared_shape)), device_(device) {}

  const std::string& name() const { return name_; }
  DType dtype() const { return dtype_; }
  const Shape& declared_shape() const { return declared_shape_; }
  Device& device() const { return device_; }

  // Null until it is initialised.
  std::shared_ptr<const Tensor> storage() const {
    const std::lock_guard lock(storage_mutex_);
    return storage_;
  }

  // Takes over a tensor that nothing else can see.
  void replace(Tensor tensor) {
    auto storage = std::make_shared<const Tensor>(std::move(tensor));
    const std::lock_guard lock(storage_mutex_);
    storage_.swap(storage);
    ++revision_;
  }

  // Makes it uninitialised, and says whether it had a value.
  bool clear() {
    const std::lock_guard lock(storage_mutex_);
    return std::exchange(storage_, nullptr) != nullptr;
  }

  // Whoever updates the elements in place adds one afterwards.
  std::atomic<uint64_t>& revision() { return revision_; }

  // A view of the current elements, which counts as borrowed.
  Tensor lend() const {
    const std::shared_ptr<const Tensor> current = storage();
    if (!current) throw uninitialized();
    return current->lent();
  }

  Error uninitialized() const { return failed_precondition("Attempting to use uninitialized value {}", name_); }

  // Held through an update that asks for use_locking. A signal handler may run another step on the same thread.
  std::recursive_mutex& update_mutex() { return update_mutex_; }

 private:
  std::string name_;
  DType dtype_;
  Shape declared_shape_;
  Device& device_;
  mutable std::mutex storage_mutex_;
  std::shared_ptr<const Tensor> storage_;
  std::atomic<uint64_t> revision_;
  std::recursive_mutex update_mutex_;
};

// What a `resource` tensor holds, where a handle is passed as data. The session owns the variable.
struct VariableHandle final : Object {
  explicit VariableHandle(Variable& variable) : variable(variable) {}

  Variable& variable;
};

}  // namespace tensormill
