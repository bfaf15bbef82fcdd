// The TFE functions, which run one op at a time. Each is a graph of that op and its placeholders, with a session.
#include <algorithm>

#include "base/lru_cache.h"
#include "c_api/description.h"
#include "c_api/session_messages.h"
#include "c_api/tensors.h"
#include "graph/graph_def.h"
#include "graph/op_def.h"
#include "graph/scope.h"

using namespace tensormill;
using namespace tensormill::c_api;

namespace {

constexpr size_t kMostOpsKept = 1024;
constexpr const char* kDevice = "/job:localhost/replica:0/task:0/device:CPU:0";

// It is kept for the next equal op, which saves planning and lets a seeded random op go on with its stream.
struct ReadyOp {
  std::unique_ptr<Session> session;
  std::shared_ptr<const Plan> plan;
};

}  // namespace

struct TFE_ContextOptions {
  SessionOptions engine;
};

struct TFE_Context {
  SessionOptions options;
  LruCache<std::string, ReadyOp> ops{kMostOpsKept};  // By serialized NodeDef.
};

struct TFE_TensorHandle {
  TF_Tensor tensor;
};

struct TFE_Op {
  struct Input {
    std::vector<TF_Tensor> tensors;
    bool is_list = false;
  };

  TFE_Context& context;
  std::unique_ptr<TF_OperationDescription> description;  // Without a graph or inputs.
  std::vector<Input> inputs;
};

namespace {

TF_OperationDescription* description_of(TFE_Op* op) { return op != nullptr ? op->description.get() : nullptr; }

const TF_Tensor& tensor_of(const TFE_TensorHandle* handle) { return required(handle, "tensor's handle").tensor; }

// For the setters that have a status here, and none for a description.
void report_setter(TFE_Op* op, TF_Status* status) {
  guarded(status, [&] {
    if (const auto& error = required(op, "op").description->error) throw Error(*error);
  });
}

// Its state would be that of a session which no other op can reach.
void refuse_state(const Node& node, const std::vector<Output>& tensors) {
  if (std::ranges::any_of(tensors,
                          [](Output tensor) { return tensor.is_ref() || tensor.dtype() == DType::kResource; })) {
    throw unimplemented("{} uses a variable or another resource, so it runs only in a graph and a session",
                        node.type());
  }
}

std::vector<Tensor> execute(const TFE_Op& op, int room) {
  const auto graph = std::make_shared<TF_Graph>();
  TF_OperationDescription description = *op.description;
  description.graph = graph.get();
  std::vector<Tensor> values;
  for (const auto& [tensors, is_list] : op.inputs) {
    auto& input = description.inputs.emplace_back(TF_OperationDescription::Input{.is_list = is_list});
    for (const TF_Tensor& tensor : tensors) {
      const DType dtype = values.emplace_back(from_c(&tensor)).dtype();
      input.tensors.push_back(to_c(create_node(*graph, "Placeholder", {}, {{"dtype", dtype}}, "input").output(0)));
    }
  }
  Node& node = add_described_node(description);
  const Signature signature{.feeds = node.inputs(), .fetches = node.outputs(), .targets = {&node}};
  refuse_state(node, signature.feeds);
  refuse_state(node, signature.fetches);
  if (node.output_count() > room) {
    throw invalid_argument("{} has {} outputs, but there is room for {}", node.type(), node.output_count(), room);
  }
  const auto ready = op.context.ops.get(export_node_def(node), [&] {
    auto made = std::make_shared<ReadyOp>();
    made->session = std::make_unique<Session>(graph, op.context.options);
    made->plan = made->session->prepare(signature);
    return made;
  });
  return ready->session->run(*ready->plan, values);
}

}  // namespace

TFE_ContextOptions* TFE_NewContextOptions() { return new (std::nothrow) TFE_ContextOptions; }
void TFE_DeleteContextOptions(TFE_ContextOptions* options) { delete options; }

void TFE_ContextOptionsSetConfig(TFE_ContextOptions* options, const void* config_proto, size_t length,
                                 TF_Status* status) {
  guarded(status,
          [&] { required(options, "options").engine = parse_config(bytes_of(config_proto, length, "ConfigProto")); });
}

TFE_Context* TFE_NewContext(const TFE_ContextOptions* options, TF_Status* status) {
  return guarded(status, [&] {
    SessionOptions on_host = required(options, "options").engine;
    on_host.gpus.most_devices = 0;  // Each op's inputs and outputs are there.
    return new TFE_Context{on_host};
  });
}

void TFE_DeleteContext(TFE_Context* context) { delete context; }

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* tensor, TF_Status* status) {
  return guarded(status, [&] { return new TFE_TensorHandle{required(tensor, "tensor")}; });
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* handle) { delete handle; }

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded(status, [&] { return new TF_Tensor(tensor_of(handle)); });
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* handle) {
  return or_zero([&] { return tensor_of(handle).type; });
}

int TFE_TensorHandleNumDims(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded(status, [&] { return TF_NumDims(&tensor_of(handle)); });
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* handle, int axis, TF_Status* status) {
  return guarded(status, [&] {
    const Dims& dims = tensor_of(handle).dims;
    return dims[normalize_axis(axis, static_cast<int>(dims.size()))];
  });
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded(status, [&] { return element_count(tensor_of(handle).dims); });
}

const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return guarded(status, [&] {
    tensor_of(handle);
    return kDevice;
  });
}

const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* handle, TF_Status* status) {
  return TFE_TensorHandleDeviceName(handle, status);
}

TFE_Op* TFE_NewOp(TFE_Context* context, const char* op_type, TF_Status* status) {
  return guarded(status, [&] {
    OpRegistry::global().find(text_of(op_type, "op's type"));
    std::unique_ptr<TF_OperationDescription> description(TF_NewOperation(nullptr, op_type, op_type));
    if (!description) throw std::bad_alloc();
    return new TFE_Op{required(context, "context"), std::move(description)};
  });
}

void TFE_DeleteOp(TFE_Op* op) { delete op; }

void TFE_OpAddInput(TFE_Op* op, TFE_TensorHandle* input, TF_Status* status) {
  guarded(status, [&] { required(op, "op").inputs.push_back({.tensors = {tensor_of(input)}}); });
}

void TFE_OpAddInputList(TFE_Op* op, TFE_TensorHandle** inputs, int count, TF_Status* status) {
  guarded(status, [&] {
    TFE_Op::Input list{.is_list = true};
    for (const TFE_TensorHandle* input : array_of(inputs, count, "inputs")) list.tensors.push_back(tensor_of(input));
    required(op, "op").inputs.push_back(std::move(list));
  });
}

void TFE_OpSetAttrInt(TFE_Op* op, const char* name, int64_t value) { TF_SetAttrInt(description_of(op), name, value); }
void TFE_OpSetAttrFloat(TFE_Op* op, const char* name, float value) { TF_SetAttrFloat(description_of(op), name, value); }

void TFE_OpSetAttrBool(TFE_Op* op, const char* name, unsigned char value) {
  TF_SetAttrBool(description_of(op), name, value);
}

void TFE_OpSetAttrType(TFE_Op* op, const char* name, TF_DataType value) {
  TF_SetAttrType(description_of(op), name, value);
}

void TFE_OpSetAttrString(TFE_Op* op, const char* name, const void* value, size_t length) {
  TF_SetAttrString(description_of(op), name, value, length);
}

void TFE_OpSetAttrShape(TFE_Op* op, const char* name, const int64_t* dims, int rank, TF_Status* status) {
  TF_SetAttrShape(description_of(op), name, dims, rank);
  report_setter(op, status);
}

void TFE_OpSetAttrTensor(TFE_Op* op, const char* name, TF_Tensor* value, TF_Status* status) {
  TF_SetAttrTensor(description_of(op), name, value, status);
}

void TFE_OpSetAttrIntList(TFE_Op* op, const char* name, const int64_t* values, int count) {
  TF_SetAttrIntList(description_of(op), name, values, count);
}

void TFE_OpSetAttrFloatList(TFE_Op* op, const char* name, const float* values, int count) {
  TF_SetAttrFloatList(description_of(op), name, values, count);
}

void TFE_OpSetAttrBoolList(TFE_Op* op, const char* name, const unsigned char* values, int count) {
  TF_SetAttrBoolList(description_of(op), name, values, count);
}

void TFE_OpSetAttrTypeList(TFE_Op* op, const char* name, const TF_DataType* values, int count) {
  TF_SetAttrTypeList(description_of(op), name, values, count);
}

void TFE_OpSetAttrStringList(TFE_Op* op, const char* name, const void* const* values, const size_t* lengths,
                             int count) {
  TF_SetAttrStringList(description_of(op), name, values, lengths, count);
}

void TFE_OpSetAttrShapeList(TFE_Op* op, const char* name, const int64_t** dims, const int* ranks, int count,
                            TF_Status* status) {
  TF_SetAttrShapeList(description_of(op), name, dims, ranks, count);
  report_setter(op, status);
}

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** results, int* count, TF_Status* status) {
  guarded(status, [&] {
    const int room = std::exchange(required(count, "count of results"), 0);
    check_array(results, room, "results to fill");
    std::vector<std::unique_ptr<TFE_TensorHandle>> handles;
    for (Tensor& tensor : execute(required(op, "op"), room)) {
      handles.push_back(std::make_unique<TFE_TensorHandle>(TFE_TensorHandle{std::move(*to_c(std::move(tensor)))}));
    }
    for (std::unique_ptr<TFE_TensorHandle>& handle : handles) results[(*count)++] = handle.release();
  });
}
