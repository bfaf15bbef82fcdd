// A program as a device runs it: a list of loop nests and library calls over numbered buffers.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "compiler/kernel.h"
#include "compiler/program.h"

namespace tensormill::ir {

struct Buffer {
  enum class Kind : uint8_t { kTemporary, kInput, kOutput, kConstant };

  Kind kind = Kind::kTemporary;
  DType dtype = DType::kInvalid;
  int64_t size = 0;
  int index = 0;  // Among the inputs or outputs.
  Tensor constant;
  int origin = -1;

  size_t bytes() const { return size * size_of(dtype); }
};

// Where one load, index or store of a kernel goes, in elements.
struct Access {
  static constexpr int kNoBuffer = -1;

  int buffer = kNoBuffer;
  int64_t base = 0;
  Dims strides;             // One for each loop.
  int64_t part_stride = 0;  // What each part adds to `base`, where parts keep their own partial results.
  int16_t statement = Statement::kNone;
};

struct LoopNest {
  Kernel kernel;
  Dims extents;
  std::vector<Access> accesses;  // In the order of the kernel's statements.
  int origin = -1;               // That of its last instruction.

  // One loop may be cut into parts that run at once.
  int parts = 1;
  int split_axis = 0;

  // Adds a statement to the kernel, and gives its number.
  int16_t append(Statement statement);
  int16_t append(Statement statement, Access access);

  const Statement& statement_of(const Access& access) const { return kernel.body[access.statement]; }
};

// A contraction or a check.
struct Call {
  Instruction instruction;
  std::vector<int> operands;
  int result = Access::kNoBuffer;
};

struct Schedule {
  using Step = std::variant<LoopNest, Call>;

  std::vector<Buffer> buffers;
  std::vector<Step> steps;

  int add(Buffer buffer);
};

// Makes storage explicit, fuses, and writes each group as a kernel.
Schedule schedule(const Program& program);

std::string to_string(const Schedule& schedule);

}  // namespace tensormill::ir
