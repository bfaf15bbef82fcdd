#include "graph/op_list.h"

#include "graph/graph_def.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

void write_arg(const OpDef& op, const ArgDef& arg, tensorflow::OpDef::ArgDef& proto) {
  proto.set_name(arg.name);
  proto.set_type(static_cast<tensorflow::DataType>(arg.dtype));
  const AttrDef* const type = op.find_attr(arg.type_attr);
  if (type != nullptr && type->kind == Attr::Kind::kTypes) {
    proto.set_type_list_attr(arg.type_attr);
  } else {
    proto.set_type_attr(arg.type_attr);
  }
  proto.set_number_attr(arg.number_attr);
  proto.set_is_ref(arg.is_ref);
}

// Empty if it allows every one.
std::vector<DType> allowed_types(const AttrDef& attr) {
  std::vector<DType> allowed;
  bool excludes_any = false;
  for (int number = 0; number <= static_cast<int>(DType::kUInt64); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (attr.allowed_types.contains(dtype)) {
      allowed.push_back(dtype);
    } else if (kAllTypes.contains(dtype)) {
      excludes_any = true;
    }
  }
  return excludes_any ? allowed : std::vector<DType>();
}

void write_attr(const AttrDef& attr, tensorflow::OpDef::AttrDef& proto) {
  proto.set_name(attr.name);
  proto.set_type(std::string(name_of(attr.kind)));
  if (attr.default_value) export_attr(*attr.default_value, *proto.mutable_default_value());
  if (!attr.allowed_strings.empty()) export_attr(attr.allowed_strings, *proto.mutable_allowed_values());
  if (const auto types = allowed_types(attr); !types.empty()) export_attr(types, *proto.mutable_allowed_values());
}

}  // namespace

void to_proto(const OpDef& op, tensorflow::OpDef& proto) {
  proto.set_name(op.name());
  for (const ArgDef& arg : op.inputs()) write_arg(op, arg, *proto.add_input_arg());
  for (const ArgDef& arg : op.outputs()) write_arg(op, arg, *proto.add_output_arg());
  for (const AttrDef& attr : op.attrs()) write_attr(attr, *proto.add_attr());
  proto.set_is_stateful(op.is_stateful() || op.role() == Role::kVariable);
}

void to_proto(std::span<const OpDef* const> ops, tensorflow::OpList& proto) {
  for (const OpDef* op : ops) to_proto(*op, *proto.add_op());
}

}  // namespace tensormill
