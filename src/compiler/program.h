// The compiler's IR: a list of instructions over flat arrays, each after its operands. A program has exact sizes, since
// a region is lowered again for each set of input shapes. Extents appear only in layouts, so reshaping is free.
#pragma once

#include <absl/container/inlined_vector.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"
#include "compiler/contraction.h"
#include "compiler/layout.h"
#include "compiler/scalar_function.h"

namespace tensormill::ir {

// An instruction's place in its program, and the name of its result.
using Id = int32_t;
inline constexpr Id kNoId = -1;

enum class Opcode : uint8_t {
  kInput,        // An array that the caller gives for each run.
  kConstant,     // A Tensor.
  kUndefined,    // An array that writes will fill.
  kIota,         // result[i] = layout[i], as int64.
  kMap,          // result[i] = fn(operands[0][i], ...)
  kRead,         // (x, offsets?): result[i] = x[layout[i] + offsets[i]]
  kWrite,        // (base, x, offsets?): base, with fn(result[p], x[i]) at each p = layout[i] + offsets[i] in turn.
  kDot,          // (a, b)
  kConvolution,  // (first, second)
  kCheck,        // (failed, witnesses...): ends the run with a Complaint if the scalar `failed` is true.
};

// The error of a failed check. Each "{}" in the message stands for one witness.
struct Complaint {
  Code code = Code::kInvalidArgument;
  std::string message;

  Error with(std::span<const Tensor> witnesses) const;
  bool operator==(const Complaint&) const = default;
};

struct Instruction {
  Opcode opcode = Opcode::kUndefined;
  DType dtype = DType::kInvalid;
  Fn fn = Fn::kCopy;
  bool is_injective = false;  // For a write with offsets: no position comes twice, unless a check fails.
  int64_t size = 0;
  absl::InlinedVector<Id, 3> operands;
  std::variant<std::monostate, Tensor, Layout, Dot, Convolution, Complaint> detail;
  int origin = -1;  // The node that it came from, in the caller's numbering.

  const Tensor& constant() const { return std::get<Tensor>(detail); }
  const Layout& layout() const { return std::get<Layout>(detail); }

  // The offsets of a read or write, or kNoId.
  Id offsets() const;

  // Whether it is an iota, or a read without offsets. A kernel gets those from its loop counters, at no cost.
  bool is_view() const { return opcode == Opcode::kIota || (opcode == Opcode::kRead && offsets() == kNoId); }

  // Whether a kernel computes it element by element, and so may keep it in a register.
  bool is_elementwise() const { return opcode == Opcode::kMap || (opcode == Opcode::kRead && !is_view()); }

  // Whether an operand must be in memory. The others are consumed element by element, in order.
  bool needs_stored(size_t operand) const {
    return opcode != Opcode::kMap && (operand == 0 || (opcode != Opcode::kRead && opcode != Opcode::kWrite));
  }
};

// Counts the changes to an array, each once it is complete.
using Revision = std::atomic<uint64_t>;

struct Program {
  // The value that an input's own memory holds after a run. A run that fails a check updates nothing.
  struct Update {
    Id input;
    Id value;
  };

  std::vector<Instruction> instructions;
  std::vector<Id> inputs;
  std::vector<Id> outputs;
  std::vector<Update> updates;

  // For each input that is expected to stay as it is from run to run, its revision; for the others null. A device may
  // keep what it derives from such an input.
  std::vector<const Revision*> revisions;

  // The places among `outputs` of those that each run will want on the host. A device may then deliver them sooner.
  std::vector<int> host_outputs;

  const Instruction& operator[](Id id) const { return instructions[id]; }
  Id size() const { return static_cast<Id>(instructions.size()); }
  Id append(Instruction instruction);
};

// An error that one instruction caused.
class InstructionError : public Error {
 public:
  InstructionError(Error error, int origin) : Error(std::move(error)), origin_(origin) {}
  int origin() const { return origin_; }

 private:
  int origin_;
};

std::string to_string(const Program& program);

}  // namespace tensormill::ir
