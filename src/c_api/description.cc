#include "c_api/description.h"

#include "c_api/messages.h"
#include "c_api/tensors.h"
#include "formats/tensor_proto.h"
#include "graph/colocation.h"
#include "graph/graph_import.h"
#include "graph/op_def.h"
#include "tensormill/graph.pb.h"

namespace tensormill::c_api {
namespace {

using tensorflow::AttrValue;
using tensorflow::TensorShapeProto;
using List = AttrValue::ListValue;

tensorflow::DataType data_type(int number) { return static_cast<tensorflow::DataType>(number); }

// An error goes to `status` at once, if there is one, and in any case fails the operation.
template <typename Change>
void describe(TF_OperationDescription* op, TF_Status* status, Change change) {
  guarded(status, [&] {
    required(op, "description");
    try {
      change();
    } catch (...) {
      if (!op->error) op->error = current_error();
      throw;
    }
  });
}

template <typename Write>
void set_attr(TF_OperationDescription* op, const char* name, Write write, TF_Status* status = nullptr) {
  describe(op, status, [&] {
    AttrValue& value = (*op->def->mutable_attr())[text_of(name, "attribute's name")];
    value.Clear();
    write(value);
  });
}

// Calls `add` with the list and the index of each of the items.
template <typename Add>
void set_list(TF_OperationDescription* op, const char* name, const void* items, int count, Add add,
              TF_Status* status = nullptr) {
  const auto write = [&](AttrValue& value) {
    check_array(items, count, "attribute's values");
    List& list = *value.mutable_list();
    for (int i = 0; i < count; ++i) add(list, i);
  };
  set_attr(op, name, write, status);
}

// The engine takes inputs flat, and could not tell where one list ends and the next begins.
void record_lists(const TF_OperationDescription& description, const OpDef& op, tensorflow::NodeDef& def) {
  if (description.inputs.size() != op.inputs().size()) {
    throw invalid_argument("{} takes {} inputs, but '{}' was given {}", op.name(), op.inputs().size(), def.name(),
                           description.inputs.size());
  }
  for (size_t i = 0; i < op.inputs().size(); ++i) {
    const ArgDef& arg = op.inputs()[i];
    const auto& [tensors, is_list] = description.inputs[i];
    const AttrDef* const type = op.find_attr(arg.type_attr);
    const bool has_type_list = type != nullptr && type->kind == Attr::Kind::kTypes;
    if (is_list != (has_type_list || !arg.number_attr.empty())) {
      throw invalid_argument("Input '{}' of '{}' ({}) must be {}", arg.name, def.name(), op.name(),
                             is_list ? "a single tensor, not a list" : "a list, not a single tensor");
    }
    if (!is_list) continue;
    const std::string& name = has_type_list ? arg.type_attr : arg.number_attr;
    const bool is_given = def.attr().contains(name);
    AttrValue& value = (*def.mutable_attr())[name];
    if (is_given) {
      if (std::ssize(tensors) == (has_type_list ? value.list().type_size() : value.i())) continue;
      throw invalid_argument("Input '{}' of '{}' has {} tensors, which disagrees with attribute '{}'", arg.name,
                             def.name(), tensors.size(), name);
    }
    if (has_type_list) {
      List& list = *value.mutable_list();
      for (const TF_Output tensor : tensors) list.add_type(data_type(static_cast<int>(output_of(tensor).dtype())));
    } else {
      value.set_i(std::ssize(tensors));
    }
  }
}

}  // namespace

Node& add_described_node(const TF_OperationDescription& description) {
  if (description.error) throw Error(*description.error);
  Graph& graph = required(description.graph, "graph");
  std::vector<Output> inputs;
  for (const auto& input : description.inputs) {
    for (const TF_Output tensor : input.tensors) inputs.push_back(output_of(graph, tensor));
  }
  std::vector<Node*> control_inputs;
  for (const TF_Operation* op : description.control_inputs) control_inputs.push_back(&node_of(graph, op));
  tensorflow::NodeDef& def = *description.def;
  if (const OpDef* const op = OpRegistry::global().find_or_null(def.op())) record_lists(description, *op, def);
  try {
    return add_node_def(graph, def, std::move(inputs), std::move(control_inputs));
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    throw Error(Code::kInvalidArgument, error.what());  // TensorFlow's code for an unknown op, in this one place.
  }
}

}  // namespace tensormill::c_api

using namespace tensormill;
using namespace tensormill::c_api;

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type, const char* name) {
  auto* const op = or_zero([&] { return new TF_OperationDescription{graph, std::make_shared<tensorflow::NodeDef>()}; });
  describe(op, nullptr, [&] {
    op->def->set_op(text_of(op_type, "op's type"));
    op->def->set_name(text_of(name, "operation's name"));
  });
  return op;
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* op, TF_Status* status) {
  const std::unique_ptr<TF_OperationDescription> owned(op);
  return guarded(status, [&] {
    Node& node = add_described_node(required(op, "description"));
    if (op->colocation_leader != nullptr) note_colocation(node, *op->colocation_leader);
    return to_c(&node);
  });
}

void TF_AddInput(TF_OperationDescription* op, TF_Output input) {
  describe(op, nullptr, [&] { op->inputs.push_back({.tensors = {input}}); });
}

void TF_AddInputList(TF_OperationDescription* op, const TF_Output* inputs, int count) {
  describe(op, nullptr, [&] {
    const auto tensors = array_of(inputs, count, "list of inputs");
    op->inputs.push_back({.tensors = {tensors.begin(), tensors.end()}, .is_list = true});
  });
}

void TF_AddControlInput(TF_OperationDescription* op, TF_Operation* input) {
  describe(op, nullptr, [&] { op->control_inputs.push_back(input); });
}

void TF_SetDevice(TF_OperationDescription* op, const char* device) {
  describe(op, nullptr, [&] { op->def->set_device(text_of(device, "device")); });
}

void TF_ColocateWith(TF_OperationDescription* op, TF_Operation* other) {
  describe(op, nullptr, [&] {
    op->colocation_leader = &node_of(other);
    op->def->set_device(op->colocation_leader->device());
  });
}

void TF_SetAttrInt(TF_OperationDescription* op, const char* name, int64_t value) {
  set_attr(op, name, [&](AttrValue& attr) { attr.set_i(value); });
}

void TF_SetAttrFloat(TF_OperationDescription* op, const char* name, float value) {
  set_attr(op, name, [&](AttrValue& attr) { attr.set_f(value); });
}

void TF_SetAttrBool(TF_OperationDescription* op, const char* name, unsigned char value) {
  set_attr(op, name, [&](AttrValue& attr) { attr.set_b(value != 0); });
}

void TF_SetAttrType(TF_OperationDescription* op, const char* name, TF_DataType value) {
  set_attr(op, name, [&](AttrValue& attr) { attr.set_type(data_type(value)); });
}

void TF_SetAttrString(TF_OperationDescription* op, const char* name, const void* value, size_t length) {
  set_attr(op, name, [&](AttrValue& attr) { attr.set_s(std::string(bytes_of(value, length, "string"))); });
}

void TF_SetAttrShape(TF_OperationDescription* op, const char* name, const int64_t* dims, int rank) {
  set_attr(op, name, [&](AttrValue& attr) { to_proto(shape_from(dims, rank), *attr.mutable_shape()); });
}

void TF_SetAttrTensor(TF_OperationDescription* op, const char* name, TF_Tensor* value, TF_Status* status) {
  set_attr(op, name, [&](AttrValue& attr) { to_proto(from_c(value), *attr.mutable_tensor()); }, status);
}

void TF_SetAttrFuncName(TF_OperationDescription* op, const char* name, const char* function, size_t length) {
  set_attr(op, name, [&](AttrValue& attr) {
    attr.mutable_func()->set_name(std::string(bytes_of(function, length, "function's name")));
  });
}

void TF_SetAttrPlaceholder(TF_OperationDescription* op, const char* name, const char* placeholder) {
  set_attr(op, name, [&](AttrValue& attr) { attr.set_placeholder(text_of(placeholder, "placeholder")); });
}

void TF_SetAttrIntList(TF_OperationDescription* op, const char* name, const int64_t* values, int count) {
  set_list(op, name, values, count, [&](List& list, int i) { list.add_i(values[i]); });
}

void TF_SetAttrFloatList(TF_OperationDescription* op, const char* name, const float* values, int count) {
  set_list(op, name, values, count, [&](List& list, int i) { list.add_f(values[i]); });
}

void TF_SetAttrBoolList(TF_OperationDescription* op, const char* name, const unsigned char* values, int count) {
  set_list(op, name, values, count, [&](List& list, int i) { list.add_b(values[i] != 0); });
}

void TF_SetAttrTypeList(TF_OperationDescription* op, const char* name, const TF_DataType* values, int count) {
  set_list(op, name, values, count, [&](List& list, int i) { list.add_type(data_type(values[i])); });
}

void TF_SetAttrStringList(TF_OperationDescription* op, const char* name, const void* const* values,
                          const size_t* lengths, int count) {
  set_list(op, name, values, count, [&](List& list, int i) {
    list.add_s(std::string(bytes_of(values[i], array_of(lengths, count, "lengths")[i], "string")));
  });
}

void TF_SetAttrShapeList(TF_OperationDescription* op, const char* name, const int64_t* const* dims, const int* ranks,
                         int count) {
  set_list(op, name, dims, count, [&](List& list, int i) {
    to_proto(shape_from(dims[i], array_of(ranks, count, "ranks")[i]), *list.add_shape());
  });
}

void TF_SetAttrTensorList(TF_OperationDescription* op, const char* name, TF_Tensor* const* values, int count,
                          TF_Status* status) {
  set_list(
      op, name, values, count, [&](List& list, int i) { to_proto(from_c(values[i]), *list.add_tensor()); }, status);
}

void TF_SetAttrValueProto(TF_OperationDescription* op, const char* name, const void* proto, size_t length,
                          TF_Status* status) {
  const auto write = [&](AttrValue& attr) { attr = parse_argument<AttrValue>(bytes_of(proto, length, "AttrValue")); };
  set_attr(op, name, write, status);
}

void TF_SetAttrTensorShapeProto(TF_OperationDescription* op, const char* name, const void* proto, size_t length,
                                TF_Status* status) {
  const auto write = [&](AttrValue& attr) {
    *attr.mutable_shape() = parse_argument<TensorShapeProto>(bytes_of(proto, length, "shape"));
  };
  set_attr(op, name, write, status);
}

void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* op, const char* name, const void* const* protos,
                                    const size_t* lengths, int count, TF_Status* status) {
  const auto add = [&](List& list, int i) {
    const size_t length = array_of(lengths, count, "lengths")[i];
    *list.add_shape() = parse_argument<TensorShapeProto>(bytes_of(protos[i], length, "shape"));
  };
  set_list(op, name, protos, count, add, status);
}
