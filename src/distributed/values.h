// Tensors and errors to and from their messages.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"

namespace tensormill::wire {
class Failure;
class Value;
}  // namespace tensormill::wire

namespace tensormill::distributed {

// The objects, such as queues and lists, whose handles one session has sent out of this task. Elsewhere such a handle
// can only be passed on, and it becomes the object again when it comes back. Any thread may call it.
class Exports {
 public:
  explicit Exports(std::string task) : task_(std::move(task)) {}

  const std::string& task() const { return task_; }
  uint64_t add(uint64_t run, Handle object);
  Handle find(uint64_t run, uint64_t index);
  void forget_before(uint64_t run);

 private:
  std::string task_;
  std::mutex mutex_;
  std::map<uint64_t, std::vector<Handle>> by_run_;
};

struct ValueWriter {
  void write(const Tensor& tensor, wire::Value& value) const;

  std::vector<Tensor>& bulk;
  Exports& exports;
  uint64_t run;
};

struct ValueReader {
  Tensor read(const wire::Value& value) const;  // It takes its part out of the bulk.

  std::vector<Tensor>& bulk;
  Exports& exports;
};

void write_failure(const Error& error, wire::Failure& failure);
Error read_failure(const wire::Failure& failure, const std::string& task);

// Any number that is not a code is kUnknown.
Code code_of(int number);

}  // namespace tensormill::distributed
