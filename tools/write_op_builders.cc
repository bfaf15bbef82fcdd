// Writes tensormill/ops.h, which has a typed function for each op of the registry.
//
//     write_op_builders OUTPUT
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <set>

#include "base/file_system.h"
#include "graph/op_def.h"

namespace tensormill {
namespace {

using Texts = std::vector<std::string>;

std::string joined(const Texts& parts) { return fmt::format("{}", fmt::join(parts, ", ")); }

// A name gains an underscore if C++, its usual macros, or the builder itself has a use for it.
std::string identifier(const std::string& name) {
  static const std::set<std::string> kTaken = {
      "and",       "auto",   "bool",   "break",  "case",     "char",    "class",  "const",   "continue",
      "default",   "delete", "do",     "double", "else",     "enum",    "errno",  "export",  "false",
      "float",     "for",    "graph",  "if",     "inline",   "int",     "linux",  "long",    "name",
      "namespace", "new",    "node",   "not",    "operator", "options", "or",     "private", "public",
      "return",    "short",  "signed", "static", "stderr",   "stdout",  "struct", "switch",  "template",
      "this",      "true",   "union",  "unix",   "unsigned", "while",   "xor"};
  return kTaken.contains(name) ? name + '_' : name;
}

const char* type_of(Attr::Kind kind) {
  // In the order of Attr::Kind. Among the builders, a plain `Shape` is the op.
  constexpr const char* kTypes[] = {"int64_t",
                                    "float",
                                    "bool",
                                    "std::string",
                                    "DType",
                                    "tensormill::Shape",
                                    "Tensor",
                                    "const Function*",
                                    "Dims",
                                    "std::vector<float>",
                                    "std::vector<std::string>",
                                    "std::vector<DType>",
                                    "std::vector<tensormill::Shape>"};
  static_assert(std::size(kTypes) == std::variant_size_v<Attr::Variant>);
  return kTypes[static_cast<int>(kind)];
}

// Spells a value in C++.
struct Literal {
  std::string operator()(int64_t value) const { return value == INT64_MIN ? "INT64_MIN" : std::to_string(value); }
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(DType value) const {
    return fmt::format("DType{{{}}} /* {} */", static_cast<int>(value), to_string(value));
  }
  std::string operator()(const Function*) const { return "nullptr"; }
  std::string operator()(const Dims& values) const { return (*this)(std::vector(values.begin(), values.end())); }
  std::string operator()(const Shape& value) const {
    return value.has_rank() ? "Dims" + (*this)(value.dims()) : "tensormill::Shape()";
  }

  std::string operator()(float value) const {
    if (std::isfinite(value)) return fmt::format("{:#}F", value);
    return std::isnan(value) ? "NAN" : value > 0 ? "INFINITY" : "-INFINITY";
  }

  std::string operator()(const std::string& value) const {
    std::string text;
    for (const unsigned char c : value) {
      text += c >= ' ' && c <= '~' && c != '"' && c != '\\' ? std::string(1, static_cast<char>(c))
                                                            : fmt::format("\\{:03o}", c);
    }
    return value.find('\0') == std::string::npos ? '"' + text + '"'
                                                 : fmt::format("std::string(\"{}\", {})", text, value.size());
  }

  std::string operator()(const Tensor& value) const {
    Texts elements;
    for (int64_t i = 0; i < value.size(); ++i) elements.push_back(fmt::format("{}", value.number(i)));
    return fmt::format("client::tensor({{{}}}, {}).reshaped({})", joined(elements), (*this)(value.dtype()),
                       (*this)(value.dims()));
  }

  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    Texts items;
    for (const T& value : values) items.push_back((*this)(value));
    return '{' + joined(items) + '}';
  }
};

bool is_list(const OpDef& op, const ArgDef& arg) {
  return !arg.number_attr.empty() ||
         (!arg.type_attr.empty() && op.find_attr(arg.type_attr)->kind == Attr::Kind::kTypes);
}

bool is_implied(const OpDef& op, const AttrDef& attr) {
  return std::ranges::any_of(
      op.inputs(), [&](const ArgDef& arg) { return arg.type_attr == attr.name || arg.number_attr == attr.name; });
}

// How a builder gives the node's outputs.
struct Result {
  std::string declaration;  // Of a struct, for several.
  std::string type = "Node*";
  std::string value = "&node";
};

Result result_of(const OpDef& op) {
  Result result;
  std::string members;
  Texts values;
  for (const ArgDef& arg : op.outputs()) {
    result.type = is_list(op, arg) ? "std::vector<Output>" : "Output";
    result.value = fmt::format("{}(node, {})", is_list(op, arg) ? "outputs_for" : "output_for", values.size());
    members += fmt::format("  {} {};\n", result.type, identifier(arg.name));
    values.push_back(result.value);
  }
  if (values.size() <= 1) return result;
  return {fmt::format("struct {}Outputs {{\n{}}};\n", op.name(), members), op.name() + "Outputs",
          '{' + joined(values) + '}'};
}

// Its parameters are the inputs, the attributes that have no default, and a struct of those that have one.
std::string builder_of(const OpDef& op) {
  Texts parameters;
  Texts inputs;
  Texts attrs;
  std::map<std::string, std::string> members;  // Designators must be in order, so let it be one that users can guess.
  if (op.inputs().empty()) parameters.emplace_back("tensormill::Graph& graph");
  for (const ArgDef& arg : op.inputs()) {
    inputs.push_back(identifier(arg.name));
    parameters.push_back(fmt::format("const {}& {}", is_list(op, arg) ? "InputList" : "Input", inputs.back()));
  }
  for (const AttrDef& attr : op.attrs()) {
    if (is_implied(op, attr)) continue;
    const std::string name = identifier(attr.name);
    attrs.push_back(fmt::format("{{\"{}\", {}{}}}", attr.name, attr.default_value ? "options." : "", name));
    if (attr.default_value) {
      members[name] = fmt::format("  {} {} = {};\n", type_of(attr.kind), name,
                                  std::visit(Literal(), attr.default_value->variant()));
    } else {
      parameters.push_back(fmt::format("{} {}", type_of(attr.kind), name));
    }
  }
  std::string options;
  for (const auto& [name, member] : members) options += member;
  const std::string options_type = options.empty() ? "Options" : op.name() + "Options";
  if (!options.empty())
    options = fmt::format("struct {} {{\n{}  std::string name = {{}};\n}};\n", options_type, options);
  const Result result = result_of(op);
  return fmt::format(
      "{}{}inline {} {}({}, const {}& options = {{}}) {{\n"
      "  Node& node = build({}, \"{}\", {{{}}}, {{{}}}, options.name);\n"
      "  return {};\n"
      "}}\n\n",
      options, result.declaration, result.type, op.name(), joined(parameters), options_type,
      op.inputs().empty() ? "&graph" : "nullptr", op.name(), joined(inputs), joined(attrs), result.value);
}

std::string header() {
  std::string builders;
  for (const OpDef* op : OpRegistry::global().all()) {
    if (!op->name().starts_with('_')) builders += builder_of(*op);
  }
  return fmt::format(R"(// A function for each op. It is generated from the registry.
#pragma once

#include <cmath>

#include "client/builder.h"

namespace tensormill::client::ops {{

// For an op with no optional attributes.
struct Options {{
  std::string name = {{}};
}};

{}}}  // namespace tensormill::client::ops
)",
                     builders);
}

}  // namespace
}  // namespace tensormill

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw tensormill::invalid_argument("Usage: write_op_builders OUTPUT");
    const std::string text = tensormill::header();
    // An unchanged header keeps its date, so that nothing is compiled again.
    if (tensormill::is_file(argv[1]) && tensormill::InputFile(argv[1]).read_all() == text) return 0;
    tensormill::replace_file(argv[1], text);
  } catch (const tensormill::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
