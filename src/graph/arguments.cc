#include "graph/arguments.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "graph/variables.h"

namespace tensormill {
namespace {

constexpr int64_t kLongestList = 1 << 24;

bool is_type_list(const OpDef& op, const ArgDef& arg) {
  const AttrDef* attr = op.find_attr(arg.type_attr);
  return attr != nullptr && attr->kind == Attr::Kind::kTypes;
}

// Where a signature has several lists and no attribute gives their length, they are equally long.
void infer_from_inputs(NodeSpec& spec) {
  const OpDef& op = *spec.op;
  const auto is_list = [&](const ArgDef& arg) { return !arg.number_attr.empty() || is_type_list(op, arg); };
  const int64_t lists = std::ranges::count_if(op.inputs(), is_list);
  const int64_t spare = std::ssize(spec.inputs) - (std::ssize(op.inputs()) - lists);
  std::span<const Output> rest = spec.inputs;
  for (const ArgDef& arg : op.inputs()) {
    int64_t count = is_list(arg) ? std::max<int64_t>(spare, 0) / lists : 1;
    if (const auto given = spec.attrs.find(arg.number_attr.empty() ? arg.type_attr : arg.number_attr);
        given != spec.attrs.end()) {
      if (given->second.kind() == Attr::Kind::kInt) count = given->second.as<int64_t>();
      if (given->second.kind() == Attr::Kind::kTypes) count = std::ssize(given->second.as<std::vector<DType>>());
    }
    if (count < 0 || count > std::ssize(rest)) throw invalid_argument("Input '{}' is missing", arg.name);

    if (!arg.number_attr.empty()) spec.attrs.try_emplace(arg.number_attr, count);
    if (is_type_list(op, arg)) {
      std::vector<DType> dtypes;
      for (const Output& input : rest.first(count)) dtypes.push_back(input.dtype());
      spec.attrs.try_emplace(arg.type_attr, std::move(dtypes));
    } else if (!arg.type_attr.empty() && count > 0) {
      spec.attrs.try_emplace(arg.type_attr, rest.front().dtype());
    }
    rest = rest.subspan(count);
  }
}

void check_inputs(const NodeSpec& spec) {
  const auto expected = flatten(spec.op->inputs(), spec.attrs);
  if (expected.size() != spec.inputs.size()) {
    throw invalid_argument("Expected {} inputs, but got {}", expected.size(), spec.inputs.size());
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    const Output& input = spec.inputs[i];
    const auto& [def, dtype] = expected[i];
    if (input.dtype() != dtype) {
      throw DTypeError(fmt::format("Input '{}' of '{}' Op has type {} that does not match type {}", def->name,
                                   spec.op->name(), to_string(input.dtype()), to_string(dtype)));
    }
    if (def->is_ref && !input.is_ref()) {
      throw DTypeError(fmt::format("'{}' Op requires that input '{}' be a mutable tensor (e.g.: a tf.Variable)",
                                   spec.op->name(), def->name));
    }
    if (def->held_type_attr.empty()) continue;
    const DType held = value_dtype(input);
    if (const auto wanted = spec.attrs.at(def->held_type_attr).as<DType>(); held != DType::kInvalid && held != wanted) {
      throw DTypeError(fmt::format("Input '{}' of '{}' Op is a variable of {}, not {}", def->name, spec.op->name(),
                                   to_string(held), to_string(wanted)));
    }
  }
}

}  // namespace

void check_attr(const AttrDef& def, const Attr& attr) {
  if (attr.kind() != def.kind) {
    throw DTypeError(
        fmt::format("Attribute '{}' must be of type {}, not {}", def.name, name_of(def.kind), name_of(attr.kind())));
  }
  if (def.kind == Attr::Kind::kType && !def.allowed_types.contains(attr.as<DType>())) {
    throw DTypeError(fmt::format("Attribute '{}' is {}, which is not among the allowed types: {}", def.name,
                                 to_string(attr), to_string(def.allowed_types)));
  }
  if (!def.allowed_strings.empty() && std::ranges::count(def.allowed_strings, attr.as<std::string>()) == 0) {
    throw invalid_argument("Attribute '{}' is {}, which is not one of {}", def.name, to_string(attr),
                           absl::StrJoin(def.allowed_strings, ", "));
  }
}

void complete_attrs(NodeSpec& spec) {
  infer_from_inputs(spec);
  for (const AttrDef& def : spec.op->attrs()) {
    if (def.default_value) spec.attrs.try_emplace(def.name, *def.default_value);
    const auto found = spec.attrs.find(def.name);
    if (found == spec.attrs.end()) throw invalid_argument("Attribute '{}' is missing", def.name);
    check_attr(def, found->second);
  }
  for (const auto& [name, attr] : spec.attrs) {
    // As in TensorFlow, a leading underscore marks a note that any node may carry.
    if (!name.starts_with('_') && spec.op->find_attr(name) == nullptr) {
      throw invalid_argument("{} has no attribute '{}'", spec.op->name(), name);
    }
  }
  check_inputs(spec);
}

absl::InlinedVector<Argument, 4> flatten(const std::vector<ArgDef>& args, const Attrs& attrs) {
  absl::InlinedVector<Argument, 4> result;
  for (const ArgDef& arg : args) {
    const Attr* type = arg.type_attr.empty() ? nullptr : &attrs.at(arg.type_attr);
    if (type != nullptr && type->kind() == Attr::Kind::kTypes) {
      for (DType dtype : type->as<std::vector<DType>>()) result.push_back({&arg, dtype});
      continue;
    }
    const int64_t count = arg.number_attr.empty() ? 1 : attrs.at(arg.number_attr).as<int64_t>();
    if (count < 0 || count > kLongestList) {
      throw invalid_argument("Attribute '{}' is {}, but must be in [0, {}]", arg.number_attr, count, kLongestList);
    }
    result.insert(result.end(), count, {&arg, type != nullptr ? type->as<DType>() : arg.dtype});
  }
  return result;
}

}  // namespace tensormill
