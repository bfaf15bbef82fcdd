#include "compiler/codegen/kernel_check.h"

#include <algorithm>

#include "base/error.h"

namespace tensormill::codegen {
namespace {

using ir::Fn;
using ir::Statement;
using Kind = Statement::Kind;

bool is_well_formed(const ir::Kernel& kernel, int id) {
  const auto dtype_at = [&](int other) {
    const bool has_value = other >= 0 && other < id && kernel.body[other].kind != Kind::kStore;
    return has_value ? kernel.body[other].dtype : DType::kInvalid;
  };
  const Statement& s = kernel.body[id];
  const auto takes = [&](std::array<DType, 3> expected) {
    return std::ranges::equal(s.operands, expected, [&](int operand, DType dtype) {
      return dtype == DType::kInvalid ? operand == Statement::kNone : dtype_at(operand) == dtype;
    });
  };
  if (s.dtype == DType::kInvalid) return false;
  if (s.offset != Statement::kNone && (!s.is_access() || dtype_at(s.offset) != DType::kInt64)) return false;
  switch (s.kind) {
    case Kind::kLoad: return takes({});
    case Kind::kIndex: return takes({}) && s.dtype == DType::kInt64;
    case Kind::kStore: return takes({s.dtype});
    case Kind::kMap: break;
  }
  const DType first = dtype_at(s.operands[0]);
  if (first == DType::kInvalid) return false;
  if (s.fn == Fn::kCast || s.fn == Fn::kBitcast) return takes({first});
  if (s.fn == Fn::kSelect) return takes({DType::kBool, s.dtype, s.dtype});
  if (s.fn >= Fn::kEqual) return takes({first, first}) && s.dtype == DType::kBool;
  return s.fn >= Fn::kAtan2 ? takes({s.dtype, s.dtype}) : takes({s.dtype});
}

}  // namespace

void check_kernel(const ir::Kernel& kernel) {
  if (kernel.rank < 1) throw internal_error("There is no loop in this {}", to_string(kernel));
  for (int id = 0; id < std::ssize(kernel.body); ++id) {
    if (!is_well_formed(kernel, id)) throw internal_error("%{} is malformed in this {}", id, to_string(kernel));
  }
}

}  // namespace tensormill::codegen
