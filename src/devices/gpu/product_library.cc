#include "devices/gpu/product_library.h"

#include <algorithm>

#include "compiler/grid/biases.h"

namespace tensormill::gpu {
namespace {

ProductLibrary::Geometry geometry_of(const ir::Call& call) {
  const auto* dot = std::get_if<ir::Dot>(&call.instruction.detail);
  if (dot == nullptr) return std::get<ir::Convolution>(call.instruction.detail);
  if (has_bias(call)) return BiasedDot{*dot};
  return *dot;
}

}  // namespace

bool ProductLibrary::has(const Geometry& geometry, DType dtype) {
  try {
    find(geometry, dtype);
    return true;
  } catch (const Error& error) {
    if (error.code() != Code::kUnimplemented) throw;
    return false;
  }
}

Products ProductLibrary::serve(ir::Schedule& schedule) && {
  for (ir::Schedule::Step& step : schedule.steps) {
    auto* call = std::get_if<ir::Call>(&step);
    if (call == nullptr) continue;
    const ir::Instruction& product = call->instruction;
    call->routine = find(geometry_of(*call), product.dtype);
    if (const auto bytes = static_cast<int64_t>(products_[call->routine]->scratch_bytes()); bytes > 0) {
      call->operands.push_back(schedule.add({.dtype = DType::kUInt8, .size = bytes, .origin = product.origin}));
    }
  }
  return std::move(products_);
}

int ProductLibrary::find(const Geometry& geometry, DType dtype) {
  const auto index = std::ranges::find(keys_, std::pair(geometry, dtype)) - keys_.begin();
  if (index == std::ssize(keys_)) {
    products_.push_back(
        std::visit([&](const auto& one) { return driver_.prepare(one, {dtype, allows_tf32_}); }, geometry));
    keys_.emplace_back(geometry, dtype);
  }
  return static_cast<int>(index);
}

}  // namespace tensormill::gpu
