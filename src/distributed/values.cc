#include "distributed/values.h"

#include <algorithm>

#include "graph/import/node_def.h"
#include "tensormill/distributed/tasks.pb.h"

namespace tensormill::distributed {
namespace {

// Copying a smaller tensor into the message takes less time than announcing it would.
constexpr size_t kLeastBulkBytes = 32 << 10;

struct ForeignObject final : Object {
  explicit ForeignObject(wire::Value::Handle handle) : handle(std::move(handle)) {}

  wire::Value::Handle handle;
};

void require(bool holds) {
  if (!holds) throw data_loss("A peer has sent a tensor that contradicts itself");
}

}  // namespace

uint64_t Exports::add(uint64_t run, Handle object) {
  const std::lock_guard lock(mutex_);
  by_run_[run].push_back(std::move(object));
  return by_run_[run].size() - 1;
}

Handle Exports::find(uint64_t run, uint64_t index) {
  const std::lock_guard lock(mutex_);
  const auto found = by_run_.find(run);
  if (found == by_run_.end() || index >= found->second.size()) {
    throw invalid_argument("A handle that leaves {} is good for one step only", task_);
  }
  return found->second[index];
}

void Exports::forget_before(uint64_t run) {
  const std::lock_guard lock(mutex_);
  by_run_.erase(by_run_.begin(), by_run_.lower_bound(run));
}

void ValueWriter::write(const Tensor& tensor, wire::Value& value) const {
  if (!tensor) return;
  value.set_dtype(static_cast<int>(tensor.dtype()));
  value.mutable_dims()->Add(tensor.dims().begin(), tensor.dims().end());
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.elements<std::string>()) value.add_strings(text);
  } else if (!kPlainTypes.contains(tensor.dtype())) {
    for (const Handle& object : tensor.elements<Handle>()) {
      wire::Value::Handle& handle = *value.add_handles();
      if (const auto* foreign = dynamic_cast<ForeignObject*>(object.get())) {
        handle = foreign->handle;
      } else if (object) {
        handle.set_owner(exports.task());
        handle.set_run(run);
        handle.set_index(exports.add(run, object));
      }
    }
  } else if (tensor.bytes() < kLeastBulkBytes) {
    value.set_content(tensor.on_host().data(), tensor.bytes());
  } else {
    bulk.push_back(tensor.on_host());
    value.set_bulk(static_cast<int>(bulk.size()));
  }
}

Tensor ValueReader::read(const wire::Value& value) const {
  if (value.dtype() == 0) return {};
  const DType dtype = dtype_if_known(value.dtype());
  const Dims dims(value.dims().begin(), value.dims().end());
  require(dtype != DType::kInvalid && std::ranges::all_of(dims, [](int64_t extent) { return extent >= 0; }));
  if (value.bulk() != 0) {
    require(value.bulk() > 0 && value.bulk() <= std::ssize(bulk));
    const Tensor part = std::exchange(bulk[value.bulk() - 1], {});
    require(part.dtype() == dtype && part.size() == Shape(dims).size());
    return part.reshaped(dims);
  }
  Tensor tensor(dtype, dims);
  if (dtype == DType::kString) {
    require(value.strings_size() == tensor.size());
    std::ranges::copy(value.strings(), tensor.data<std::string>());
  } else if (!kPlainTypes.contains(dtype)) {
    require(value.handles_size() == tensor.size());
    std::ranges::transform(value.handles(), tensor.data<Handle>(), [&](const wire::Value::Handle& handle) -> Handle {
      if (handle.owner() == exports.task()) return exports.find(handle.run(), handle.index());
      return handle.owner().empty() ? nullptr : std::make_shared<ForeignObject>(handle);
    });
  } else {
    require(value.content().size() == tensor.bytes());
    value.content().copy(tensor.data<char>(), tensor.bytes());
  }
  return tensor;
}

void write_failure(const Error& error, wire::Failure& failure) {
  failure.set_code(static_cast<int>(error.code()));
  failure.set_message(error.what());
  failure.set_node(error.node());
}

Error read_failure(const wire::Failure& failure, const std::string& task) {
  return Error(code_of(failure.code()), failure.message()).blame(failure.node(), "  on " + task);
}

Code code_of(int number) {
  return number >= 1 && number <= static_cast<int>(Code::kDataLoss) ? static_cast<Code>(number) : Code::kUnknown;
}

}  // namespace tensormill::distributed
