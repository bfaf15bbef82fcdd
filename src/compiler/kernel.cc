#include "compiler/kernel.h"

#include <fmt/core.h>

namespace tensormill::ir {
namespace {

// As in "[i + %3]", where i counts the innermost loop.
std::string position_of(const Statement& access) {
  std::string step = access.stride == Stride::kAny ? "i*s" : fmt::format("i*{}", static_cast<int>(access.stride));
  if (access.stride == Stride::kZero) step = "0";
  if (access.stride == Stride::kUnit) step = "i";
  return access.offset == Statement::kNone ? fmt::format("[{}]", step) : fmt::format("[{} + %{}]", step, access.offset);
}

std::string expression_of(const Statement& statement) {
  std::string operands;
  for (const int16_t operand : statement.operands) {
    if (operand != Statement::kNone) operands += fmt::format(" %{}", operand);
  }
  switch (statement.kind) {
    case Statement::Kind::kLoad: return "load " + position_of(statement);
    case Statement::Kind::kIndex: return "index " + position_of(statement);
    case Statement::Kind::kMap: return fmt::format("{}{}", name_of(statement.fn), operands);
    case Statement::Kind::kStore:
      return fmt::format("store {} {}{}", position_of(statement), name_of(statement.fn), operands);
  }
  return "unknown";
}

}  // namespace

std::string to_string(const Kernel& kernel) {
  std::string text = fmt::format("kernel of rank {}\n", kernel.rank);
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    text += fmt::format("  %{}: {} = {}\n", i, to_string(kernel.body[i].dtype), expression_of(kernel.body[i]));
  }
  return text;
}

}  // namespace tensormill::ir
