#include "graph/attrs.h"

#include <array>

#include "graph/graph.h"

namespace tensormill {
namespace {

struct Printer {
  std::string operator()(int64_t value) const { return fmt::format("{}", value); }
  std::string operator()(float value) const { return fmt::format("{}", value); }
  std::string operator()(bool value) const { return fmt::format("{}", value); }
  std::string operator()(const std::string& value) const { return '"' + value + '"'; }
  std::string operator()(const Function* function) const { return function->name; }
  std::string operator()(const auto& value) const { return to_string(value); }

  template <typename T>
  std::string operator()(const std::vector<T>& values) const {
    std::string text;
    for (const T& value : values) text += (text.empty() ? "" : ", ") + (*this)(value);
    return '[' + text + ']';
  }
};

}  // namespace

std::string_view name_of(Attr::Kind kind) {
  static constexpr std::array kNames{"int",          "float",      "bool",       "string",    "type",
                                     "shape",        "tensor",     "func",       "list(int)", "list(float)",
                                     "list(string)", "list(type)", "list(shape)"};
  return kNames[static_cast<int>(kind)];
}

std::string to_string(const Attr& attr) { return std::visit(Printer(), attr.variant()); }

}  // namespace tensormill
