#include "graph/op_check.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "graph/arguments.h"

namespace tensormill {
namespace {

bool is_identifier(const std::string& name) {
  return !name.empty() && !absl::ascii_isdigit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

template <typename Def>
void check_names(const std::vector<Def>& defs, std::string_view what) {
  for (const Def& def : defs) {
    if (!is_identifier(def.name)) {
      throw invalid_argument("'{}' is not a valid name for an {}; write \"name: type\"", def.name, what);
    }
    if (std::ranges::count(defs, def.name, &Def::name) > 1) throw invalid_argument("Two {}s are '{}'", what, def.name);
  }
}

bool has_attr(const OpDef& op, const std::string& name, Attr::Kind kind) {
  const AttrDef* attr = op.find_attr(name);
  return attr != nullptr && attr->kind == kind;
}

void check_argument(const OpDef& op, const ArgDef& arg) {
  const bool is_counted = !arg.number_attr.empty();
  if (is_counted && !has_attr(op, arg.number_attr, Attr::Kind::kInt)) {
    throw invalid_argument("The length of '{}' is '{}', which is not an int attribute", arg.name, arg.number_attr);
  }
  if (arg.dtype != DType::kInvalid || has_attr(op, arg.type_attr, Attr::Kind::kType)) return;
  if (is_counted || !has_attr(op, arg.type_attr, Attr::Kind::kTypes)) {
    throw invalid_argument("The type of '{}' is '{}', which is neither a dtype nor a type attribute", arg.name,
                           arg.type_attr);
  }
}

}  // namespace

void check_definition(const OpDef& op) {
  try {
    if (!is_identifier(op.name()) || absl::ascii_islower(op.name()[0])) {
      throw invalid_argument("Its name must be in CamelCase");
    }
    check_names(op.inputs(), "input");
    check_names(op.outputs(), "output");
    check_names(op.attrs(), "attribute");
    for (const ArgDef& arg : op.inputs()) {
      if (op.find_attr(arg.name) != nullptr) throw invalid_argument("'{}' is an input and an attribute", arg.name);
      check_argument(op, arg);
    }
    for (const ArgDef& arg : op.outputs()) check_argument(op, arg);
    for (const AttrDef& attr : op.attrs()) {
      if (attr.default_value) check_attr(attr, *attr.default_value);
    }
  } catch (const Error& error) {
    throw invalid_argument("Op '{}' is malformed: {}", op.name(), error.what());
  }
}

void check_library_role(const OpDef& op) {
  const auto malformed = [&](std::string_view why) {
    return invalid_argument("Op '{}' is malformed: {}", op.name(), why);
  };
  const auto variables = std::ranges::count_if(op.inputs(), &ArgDef::is_variable);
  const auto refs = std::ranges::count_if(op.outputs(), &ArgDef::is_variable);
  if (const OpDef::Kernel* kernel = op.kernel_for("CPU")) check_added_kernel(op, *kernel);
  if (op.role() == Role::kCompute) {
    if (variables + refs > 0) throw malformed("Only Role::kAssign and Role::kUpdate take a variable");
  } else if (op.role() == Role::kAssign || op.role() == Role::kUpdate) {
    if (variables == 0 || !op.inputs()[0].is_variable())
      throw malformed("Its role needs a variable as the first input");
    if (!op.lowering() || op.blocking_kernel()) throw malformed("Its role needs a lowering, and no kernel");
  } else {
    throw malformed("A library's op must have Role::kCompute, Role::kAssign or Role::kUpdate");
  }
}

void check_added_kernel(const OpDef& op, const OpDef::Kernel& kernel) {
  if (!kernel) throw invalid_argument("The kernel for op '{}' is an empty function", op.name());
  if (op.role() != Role::kCompute || op.blocking_kernel()) {
    throw invalid_argument("Op '{}' cannot take a kernel: it does more than compute its outputs", op.name());
  }
}

}  // namespace tensormill
