// The one exception type. It carries a TensorFlow error code, and becomes a status or a Python exception at a border.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace tensormill {

// The numbers are those of tensorflow.error.Code.
enum class Code {
  kCancelled = 1,
  kUnknown = 2,
  kInvalidArgument = 3,
  kDeadlineExceeded = 4,
  kNotFound = 5,
  kAlreadyExists = 6,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
};

class Error : public std::exception {
 public:
  Error(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  Code code() const { return code_; }
  const char* what() const noexcept override { return message_.c_str(); }

  // The name of the node at fault, or empty.
  const std::string& node() const { return node_; }

  // Names the node at fault and appends its description. The innermost node wins: later calls do nothing.
  Error& blame(std::string_view node, std::string_view description);

 private:
  Code code_;
  std::string message_;
  std::string node_;
};

// An argument of the wrong dtype. Python reports it as TypeError while a graph is being built.
class DTypeError : public Error {
 public:
  explicit DTypeError(std::string message) : Error(Code::kInvalidArgument, std::move(message)) {}
};

// `throw invalid_argument("axis {} is out of range", axis)`
template <Code code>
struct ErrorMaker {
  template <typename... Args>
  [[nodiscard]] Error operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return {code, fmt::format(format, std::forward<Args>(args)...)};
  }
};

inline constexpr ErrorMaker<Code::kCancelled> cancelled;
inline constexpr ErrorMaker<Code::kInvalidArgument> invalid_argument;
inline constexpr ErrorMaker<Code::kDeadlineExceeded> deadline_exceeded;
inline constexpr ErrorMaker<Code::kNotFound> not_found;
inline constexpr ErrorMaker<Code::kResourceExhausted> resource_exhausted;
inline constexpr ErrorMaker<Code::kFailedPrecondition> failed_precondition;
inline constexpr ErrorMaker<Code::kOutOfRange> out_of_range;
inline constexpr ErrorMaker<Code::kUnimplemented> unimplemented;
inline constexpr ErrorMaker<Code::kInternal> internal_error;
inline constexpr ErrorMaker<Code::kDataLoss> data_loss;

// The exception being handled, as an Error. Running out of memory is kResourceExhausted.
Error current_error();

}  // namespace tensormill
