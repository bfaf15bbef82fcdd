// The storage of one variable, in a session or a server. Any thread may call it.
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
class Node;

struct VariableSpec {
  static VariableSpec of(const Node& node);

  std::string container;
  std::string name;
  DType dtype;
  Shape shape;
};

class Variable {
 public:
  Variable(VariableSpec spec, Device& device) : spec_(std::move(spec)), device_(device) {}

  const VariableSpec& spec() const { return spec_; }
  const std::string& name() const { return spec_.name; }
  DType dtype() const { return spec_.dtype; }
  const Shape& declared_shape() const { return spec_.shape; }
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

  Error uninitialized() const { return failed_precondition("Attempting to use uninitialized value {}", name()); }

  // Held through an update that asks for use_locking. A signal handler may run another step on the same thread.
  std::recursive_mutex& update_mutex() { return update_mutex_; }

 private:
  VariableSpec spec_;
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
