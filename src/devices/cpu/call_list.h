// A schedule as a flat list of calls, in which every size and offset is already worked out. It is immutable, and
// several threads may run it at once, each with its own arena.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/schedule.h"
#include "devices/cpu/routines.h"
#include "devices/device.h"

namespace tensormill::cpu {

class CallList {
 public:
  // A run is given a table of addresses: the arena, the inputs, the outputs, and then constants().
  using Table = void* const*;

  // Compiles the kernels that it needs.
  static CallList bind(ir::Schedule schedule, int input_count, int output_count, std::span<const Routine> routines);
  CallList(CallList&&) noexcept;
  ~CallList();
  size_t step_count() const;

  size_t arena_bytes() const { return arena_bytes_; }
  int hungriest_origin() const { return hungriest_origin_; }  // That of the arena's largest buffer.
  std::span<const Tensor> constants() const { return constants_; }

  void run(Table table, const Monitor& monitor) const;

 private:
  struct Step;
  class BandCall;
  class Binder;

  CallList();

  size_t arena_bytes_ = 0;
  int hungriest_origin_ = -1;
  std::vector<Tensor> constants_;
  std::vector<Step> steps_;
};

}  // namespace tensormill::cpu
