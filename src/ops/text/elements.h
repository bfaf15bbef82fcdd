// What the ops on strings share.
#pragma once

#include <absl/strings/escaping.h>

#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/parallel_ranges.h"
#include "ops/family.h"  // IWYU pragma: export

namespace tensormill::ops {

inline std::span<const std::string> strings_of(const Tensor& tensor) { return tensor.elements<const std::string>(); }
inline const std::string& only_string(const Tensor& scalar) { return strings_of(scalar).front(); }

// For a function that only one thread at a time may call.
inline constexpr int64_t kOnOneThread = INT64_MAX;

// A tensor whose element i is function(i). A view gives a string.
template <typename Function>
Tensor tabulate(const Dims& dims, Function function, int64_t least_of_task = kLeastStringsOfTask) {
  using Result = std::invoke_result_t<Function, int64_t>;
  using Element = std::conditional_t<std::is_same_v<Result, std::string_view>, std::string, Result>;
  const Tensor result(dtype_of<Element>, dims);
  parallel_ranges(result.size(), least_of_task, [&, to = result.data<Element>()](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) to[i] = function(i);
  });
  return result;
}

// `function` of each string.
template <typename Function>
Tensor map_strings(const Tensor& input, Function function, int64_t least_of_task = kLeastStringsOfTask) {
  return tabulate(
      input.dims(), [&, texts = strings_of(input)](int64_t i) { return function(texts[i]); }, least_of_task);
}

// The start of a text, fit to stand in an error message.
inline std::string excerpt(std::string_view text) {
  constexpr size_t kLimit = 200;
  return fmt::format("'{}'{}", absl::CHexEscape(std::string(text.substr(0, kLimit))),
                     text.size() > kLimit ? "..." : "");
}

inline constexpr DTypeSet kSpelledTypes = kIndexTypes | DTypeSet{DType::kFloat32, DType::kFloat64};

// Stores the number that `text` spells, spaces around it aside, in a tensor of one of those types. Says whether it
// spells one.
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
