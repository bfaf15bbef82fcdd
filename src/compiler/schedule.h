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
  bool is_reread = false;  // As the weights of a product: by later runs, or many times in one.

  size_t bytes() const { return size * size_of(dtype); }
};

// Where one load, index or store of a kernel goes, in elements.
struct Access {
  static constexpr int kNoBuffer = -1;

  // What a store combines its values with. Only on a grid may that be other than what the buffer holds.
  enum class Start : uint8_t { kHeld, kIdentity, kZero };

  int buffer = kNoBuffer;
  int64_t base = 0;
  Dims strides;             // One for each loop.
  int64_t part_stride = 0;  // What each part adds to `base`, where parts keep their own partial results.
  int16_t statement = Statement::kNone;
  bool is_injective = false;  // In spite of its offsets.
  Start start = Start::kHeld;
};

struct LoopNest {
  Kernel kernel;
  Dims extents;
  std::vector<Access> accesses;  // In the order of the kernel's statements.
  int origin = -1;               // That of its last instruction.

  // One loop may be cut into parts that run at once.
  int parts = 1;
  int split_axis = 0;

  int guard = Access::kNoBuffer;  // On a grid: it does nothing if this bool is true.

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
  int routine = -1;  // The device's own number for what runs it.
};

struct Schedule;

// Steps that run on one slice of their rows after another. Slice i holds the units from units * i / slices, and each
// part takes an equal run of the slices.
struct Band {
  // Where an input of the bodies lies: in an outer buffer, this many elements further for each unit and each part.
  struct Link {
    int buffer = Access::kNoBuffer;
    int64_t unit_stride = 0;
    int64_t part_stride = 0;
  };

  int64_t units = 1;
  int64_t slices = 1;
  int parts = 1;
  std::vector<Link> links;
  std::vector<Schedule> bodies;  // For the smaller slices, and for those with one unit more if there are any.
};

struct Schedule {
  using Step = std::variant<LoopNest, Call, Band>;

  std::vector<Buffer> buffers;
  std::vector<Step> steps;

  int add(Buffer buffer);
};

// Gives a band's body a name for the outer buffer behind one of its links.
int add_link_buffer(Schedule& body, const Buffer& outer, int link);

bool updates_an_input(const Schedule& schedule, const Schedule::Step& step);

// Statements times iterations, or a product's multiplications.
double work_of(const LoopNest& nest);
double work_of(const Schedule::Step& step);
double work_of(const Schedule& schedule);

// Makes storage explicit, fuses, and writes each group as a kernel.
Schedule schedule(const Program& program);

std::string to_string(const Call& call);
std::string to_string(const Schedule& schedule);

}  // namespace tensormill::ir
