// Shorthand for the tests of the C API. They use nothing but that API, so they can be linked to libtensorflow too.
// Those in a suite whose name ends in "Own" hold what Tensormill alone promises.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tensormill/c_api.h"

inline bool operator==(const TF_Output& a, const TF_Output& b) { return a.oper == b.oper && a.index == b.index; }

namespace tensormill::c_api {

using Floats = std::vector<float>;
using Extents = std::vector<int64_t>;
using OwnedTensor = std::shared_ptr<TF_Tensor>;
using Feeds = std::vector<std::pair<TF_Output, OwnedTensor>>;
using Setter = std::function<void(TF_OperationDescription*)>;

inline OwnedTensor own(TF_Tensor* tensor) { return {tensor, TF_DeleteTensor}; }

template <typename T>
OwnedTensor tensor_of(TF_DataType type, const Extents& dims, const std::vector<T>& values) {
  TF_Tensor* tensor = TF_AllocateTensor(type, dims.data(), static_cast<int>(dims.size()), values.size() * sizeof(T));
  std::memcpy(TF_TensorData(tensor), values.data(), values.size() * sizeof(T));
  return own(tensor);
}

inline OwnedTensor scalar(float value) { return tensor_of<float>(TF_FLOAT, {}, {value}); }
inline OwnedTensor floats(const Floats& values) { return tensor_of(TF_FLOAT, {std::ssize(values)}, values); }

template <typename T = float>
std::vector<T> elements(const OwnedTensor& tensor) {
  if (!tensor) return {};
  const auto* first = static_cast<const T*>(TF_TensorData(tensor.get()));
  return {first, first + TF_TensorElementCount(tensor.get())};
}

// What `fill` puts in an empty buffer.
inline std::string bytes_from(const std::function<void(TF_Buffer*)>& fill) {
  const std::shared_ptr<TF_Buffer> buffer(TF_NewBuffer(), TF_DeleteBuffer);
  fill(buffer.get());
  return buffer->length == 0 ? "" : std::string(static_cast<const char*>(buffer->data), buffer->length);
}

inline TF_Buffer view_of(const std::string& bytes) { return {bytes.data(), bytes.size(), nullptr}; }

// A string or a message as a field of another, in protobuf's wire format.
inline std::string field(int number, const std::string& bytes) {
  std::string wire(1, static_cast<char>(number << 3 | 2));
  size_t size = bytes.size();
  for (; size >= 0x80; size >>= 7) wire += static_cast<char>(size | 0x80);
  return wire + static_cast<char>(size) + bytes;
}

class WithGraph : public testing::Test {
 protected:
  ~WithGraph() override {
    if (session_ != nullptr) TF_DeleteSession(session_, status);
    TF_DeleteSessionOptions(options);
    for (TF_Graph* made : graphs_) TF_DeleteGraph(made);
    TF_DeleteStatus(status);
  }

  testing::AssertionResult gave(TF_Code code, const std::string& text = "") const {
    const std::string message = TF_Message(status);
    if (TF_GetCode(status) == code && message.find(text) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "The status is " << TF_GetCode(status) << ": " << message;
  }
  testing::AssertionResult ok() const { return gave(TF_OK); }

  TF_Graph* new_graph() { return graphs_.emplace_back(TF_NewGraph()); }

  // These add to `graph`.

  TF_Operation* try_add(const char* type, const std::vector<TF_Output>& inputs, const Setter& set = {},
                        std::string name = "") {
    if (name.empty()) name = "op" + std::to_string(++ops_);
    TF_OperationDescription* op = TF_NewOperation(graph, type, name.c_str());
    for (const TF_Output input : inputs) TF_AddInput(op, input);
    if (set) set(op);
    return TF_FinishOperation(op, status);
  }

  TF_Output add(const char* type, const std::vector<TF_Output>& inputs, const Setter& set = {},
                const std::string& name = "") {
    TF_Operation* op = try_add(type, inputs, set, name);
    if (op == nullptr) throw std::runtime_error(TF_Message(status));
    return {op, 0};
  }

  TF_Output placeholder(const std::string& name = "", TF_DataType type = TF_FLOAT) {
    return add("Placeholder", {}, [&](auto* op) { TF_SetAttrType(op, "dtype", type); }, name);
  }

  TF_Output constant(const OwnedTensor& value, const std::string& name = "") {
    const auto set = [&](TF_OperationDescription* op) {
      TF_SetAttrType(op, "dtype", TF_TensorType(value.get()));
      TF_SetAttrTensor(op, "value", value.get(), status);
    };
    return add("Const", {}, set, name);
  }

  // A scalar, which is initialized.
  TF_Output variable(float initial) {
    const TF_Output made = add("VariableV2", {}, [](TF_OperationDescription* op) {
      TF_SetAttrType(op, "dtype", TF_FLOAT);
      TF_SetAttrShape(op, "shape", nullptr, 0);
    });
    run({}, {}, {add("Assign", {made, constant(scalar(initial))}).oper});
    return made;
  }

  std::string graph_def() {
    return bytes_from([&](TF_Buffer* buffer) { TF_GraphToGraphDef(graph, buffer, status); });
  }

  // It is opened on first use, with `graph` and `options` as they are then.
  TF_Session* session() { return session_ != nullptr ? session_ : session_ = TF_NewSession(graph, options, status); }

  // A whole step, or with a handle part of one.
  std::vector<OwnedTensor> run(const Feeds& feeds, const std::vector<TF_Output>& fetches,
                               const std::vector<TF_Operation*>& targets = {}, const char* handle = nullptr) {
    std::vector<TF_Output> keys;
    std::vector<TF_Tensor*> values;
    for (const auto& [key, value] : feeds) {
      keys.push_back(key);
      values.push_back(value.get());
    }
    std::vector<TF_Tensor*> results(fetches.size());
    const auto count = [](const auto& items) { return static_cast<int>(items.size()); };
    if (handle == nullptr) {
      TF_SessionRun(session(), nullptr, keys.data(), values.data(), count(keys), fetches.data(), results.data(),
                    count(fetches), targets.data(), count(targets), nullptr, status);
    } else {
      TF_SessionPRun(session(), handle, keys.data(), values.data(), count(keys), fetches.data(), results.data(),
                     count(fetches), targets.data(), count(targets), status);
    }
    std::vector<OwnedTensor> owned;
    for (TF_Tensor* result : results) owned.push_back(own(result));
    return owned;
  }

  Floats evaluate(TF_Output fetch, const Feeds& feeds = {}) {
    const OwnedTensor result = run(feeds, {fetch}).front();
    EXPECT_TRUE(ok());
    return elements(result);
  }

 private:
  std::vector<TF_Graph*> graphs_;
  int ops_ = 0;

 protected:
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = new_graph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session_ = nullptr;
};

}  // namespace tensormill::c_api
