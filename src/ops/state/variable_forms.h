// Most ops on variables come in two forms with one set of rules: one takes references, and the other handles.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "graph/op_def.h"

namespace tensormill::ops {

enum class VariableForm : uint8_t { kReference, kResource };

// An input or output that is a variable of the dtype in attribute `type`.
inline std::string variable_arg(VariableForm form, const std::string& name, const std::string& type = "T") {
  return name + (form == VariableForm::kReference ? ": Ref(" : ": Handle(") + type + ")";
}

// Makes `op` an update of its variables, whose shape `rule` checks and gives. Only the reference form has an output.
inline OpDef& as_update(OpDef& op, VariableForm form, OpDef::ShapeRule rule, const std::string& output = "output_ref") {
  op.role(Role::kUpdate).no_gradient();
  if (form == VariableForm::kReference) return op.output(variable_arg(form, output)).shape(std::move(rule));
  return op.shape([rule = std::move(rule)](const Inference& inference) {
    rule(inference);
    return Results<Shape>();
  });
}

}  // namespace tensormill::ops
