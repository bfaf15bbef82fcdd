// What the ops on strings share.
#pragma once

#include <absl/strings/escaping.h>

#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "ops/family.h"  // IWYU pragma: export

namespace tensormill::ops {

inline std::span<const std::string> strings_of(const Tensor& tensor) { return tensor.elements<const std::string>(); }
inline const std::string& only_string(const Tensor& scalar) { return strings_of(scalar).front(); }

// `function` of each string.
template <typename Function>
Tensor map_strings(const Tensor& input, Function function) {
  using Result = std::invoke_result_t<Function, const std::string&>;
  const Tensor result(dtype_of<Result>, input.dims());
  auto* next = result.data<Result>();
  for (const std::string& text : strings_of(input)) *next++ = function(text);
  return result;
}

// The start of a text, fit to stand in an error message.
inline std::string excerpt(std::string_view text) {
  constexpr size_t kLimit = 200;
  return fmt::format("'{}'{}", absl::CHexEscape(std::string(text.substr(0, kLimit))),
                     text.size() > kLimit ? "..." : "");
}

// Stores the number that `text` spells, spaces around it aside, in a float32, float64, int32 or int64 tensor. Says
// whether it spells one.
bool parse_number(std::string_view text, const Tensor& into, int64_t index);

// The shape rule of an op whose result is like its first input, and whose other inputs are scalars.
inline Shape with_scalar_options(const Inference& op) {
  for (const Shape& option : op.inputs().subspan(1)) option.with_rank(0);
  return op.input(0);
}

// Begins the definition of an op that gives one result for each string.
inline OpDef& string_map_op(OpRegistry& registry, const std::string& name, std::string_view output = "output: string",
                            std::string_view input = "input: string") {
  return registry.op(name).input(input).output(output).shape(with_scalar_options).no_gradient();
}

}  // namespace tensormill::ops
