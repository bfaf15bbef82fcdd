// Graphs, operations, attributes and the signatures of ops, as serialized messages.
#include <algorithm>

#include "c_api/attributes.h"
#include "c_api/messages.h"
#include "formats/tensor_proto.h"
#include "graph/function_library.h"
#include "graph/graph_def.h"
#include "graph/op_library.h"
#include "graph/op_list.h"
#include "tensormill/graph.pb.h"

using namespace tensormill;
using namespace tensormill::c_api;

struct TF_Library {
  std::string op_list;
};

namespace {

using tensorflow::AttrValue;

AttrValue attr_value(const TF_Operation* op, const char* name) {
  AttrValue value;
  const Attr attr = attr_of(op, name);
  if (attr.kind() == Attr::Kind::kFunction) {
    // A function gets its stored name as its node is written.
    return parse_argument<tensorflow::NodeDef>(export_node_def(node_of(op))).attr().at(name);
  }
  export_attr(attr, value);
  return value;
}

std::string serialized_shape(const Shape& shape) {
  tensorflow::TensorShapeProto proto;
  to_proto(shape, proto);
  return serialized(proto);
}

std::string op_list_of(const std::vector<const OpDef*>& ops) {
  tensorflow::OpList list;
  to_proto(ops, list);
  return serialized(list);
}

}  // namespace

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* graph_def, TF_Status* status) {
  guarded(status, [&] { fill_buffer(graph_def, export_graph_def(required(graph, "graph"))); });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* version_def, TF_Status* status) {
  guarded(status, [&] {
    required(graph, "graph");
    tensorflow::VersionDef versions;
    versions.set_producer(kGraphDefVersion);
    fill_buffer(version_def, serialized(versions));
  });
}

void TF_OperationToNodeDef(TF_Operation* op, TF_Buffer* node_def, TF_Status* status) {
  guarded(status, [&] { fill_buffer(node_def, export_node_def(node_of(op))); });
}

void TF_OperationGetAttrValueProto(TF_Operation* op, const char* name, TF_Buffer* proto, TF_Status* status) {
  guarded(status, [&] { fill_buffer(proto, serialized(attr_value(op, name))); });
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation* op, const char* name, TF_Buffer* proto, TF_Status* status) {
  guarded(status, [&] { fill_buffer(proto, serialized_shape(value_of<Shape>(op, name))); });
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* op, const char* name, TF_Buffer** new_protos, int capacity,
                                             TF_Status* status) {
  guarded(status, [&] {
    check_array(new_protos, capacity, "buffers to fill");
    std::vector<std::unique_ptr<TF_Buffer, decltype(&TF_DeleteBuffer)>> protos;
    for (const Shape& shape : value_of<std::vector<Shape>>(op, name)) {
      if (std::ssize(protos) < capacity) protos.emplace_back(new_buffer(serialized_shape(shape)), TF_DeleteBuffer);
    }
    for (auto& proto : protos) *new_protos++ = proto.release();
  });
}

TF_Buffer* TF_GetAllOpList() {
  return or_zero([] {
    std::vector<const OpDef*> ops = OpRegistry::global().all();
    std::erase_if(ops, [](const OpDef* op) { return op->name().starts_with('_'); });
    return new_buffer(op_list_of(ops));
  });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* op_type, TF_Buffer* op_def, TF_Status* status) {
  guarded(status, [&] {
    const std::string name = text_of(op_type, "op's type");
    tensorflow::OpDef signature;
    if (const tensorflow::FunctionDef* function = FunctionLibrary::of(required(graph, "graph")).find(name)) {
      signature = function->signature();
    } else {
      to_proto(OpRegistry::global().find(name), signature);
    }
    fill_buffer(op_def, serialized(signature));
  });
}

TF_Library* TF_LoadLibrary(const char* path, TF_Status* status) {
  return guarded(status, [&] { return new TF_Library{op_list_of(load_op_library(text_of(path, "library's path")))}; });
}

TF_Buffer TF_GetOpList(TF_Library* library) {
  return library != nullptr ? TF_Buffer{library->op_list.data(), library->op_list.size(), nullptr} : TF_Buffer();
}

void TF_DeleteLibraryHandle(TF_Library* library) { delete library; }
