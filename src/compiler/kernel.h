// A fused kernel: one loop nest around straight-line code. It holds no size, address or constant, so one compiled
// kernel serves every binding with the same expression, dtypes, rank and innermost stride pattern.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "compiler/scalar_function.h"

namespace tensormill::ir {

// How an access moves along the innermost loop, which is the one that runs in vectors.
// Small strides have code of their own, which moves whole vectors and shuffles them. Each is named by its value.
enum class Stride : int8_t { kBack = -1, kZero = 0, kUnit = 1, kTwo = 2, kThree = 3, kFour = 4, kAny = 5 };

inline Stride stride_kind(int64_t stride) {
  return stride >= -1 && stride <= 4 ? static_cast<Stride>(stride) : Stride::kAny;
}

// One line of the loop body. Loads, indices and stores are "accesses": each has a position, in elements, that is
// affine in the loop counters. A load or store with an `offset` adds that statement's int64 value to its position.
struct Statement {
  enum class Kind : uint8_t {
    kLoad,   // memory[position]
    kIndex,  // The position itself, as int64.
    kMap,    // fn(operands)
    kStore,  // memory[position] = fn(memory[position], operands[0]), or just operands[0] when fn is kCopy.
  };
  static constexpr int16_t kNone = -1;

  Kind kind = Kind::kMap;
  DType dtype = DType::kInvalid;  // Real or bool. A bool is one byte in memory, 0 or 1.
  Fn fn = Fn::kCopy;              // For a store: kCopy, kAdd, kMul, kMin, kMax, kAnd or kOr.
  Stride stride = Stride::kZero;
  std::array<int16_t, 3> operands{kNone, kNone, kNone};  // Earlier statements.
  int16_t offset = kNone;

  bool is_access() const { return kind != Kind::kMap; }
  bool operator==(const Statement&) const = default;
};

// All loads come before all stores in the body. A load and a store may overlap only at the same position in the same
// iteration, and two stores never do. One store may hit a position many times: a kCopy store then keeps the last
// value, and any other may combine the values in any fixed order.
struct Kernel {
  int rank = 0;  // At least 1.
  std::vector<Statement> body;

  bool operator==(const Kernel&) const = default;
};

// A compiled kernel. `geometry` holds the extent of each loop (at least 1), outermost first, and then for each access
// in order: an index into `buffers`, a base, and a stride for each loop. A load or store's base is in bytes from the
// start of that buffer; an index has no buffer, and its base is its first value. Strides are in elements.
// Elements are aligned to their own size only, and nothing beyond the positions named may be touched, except that a
// load of offsets may look anywhere between its first position and its last.
using KernelFunction = void (*)(void* const* buffers, const int64_t* geometry);

std::string to_string(const Kernel& kernel);

}  // namespace tensormill::ir
