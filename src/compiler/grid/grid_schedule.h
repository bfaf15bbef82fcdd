// A schedule as a GPU runs it: launches and library calls, each after only those that it must follow.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "compiler/grid/launch.h"
#include "compiler/memory_planner.h"

namespace tensormill::ir {

struct GridSchedule {
  struct Step {
    std::variant<Convoy, Call> work;
    std::vector<int> after;  // Earlier steps, in order.
    std::vector<int> reads;
    std::vector<int> writes;
    int origin = -1;
  };

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  ArenaPlan arena;
  double work = 0;  // As work_of() counts it.
};

// Every buffer starts at a multiple of this.
inline constexpr size_t kGridAlignment = 256;

// The schedule has no checks or bands. A call's operands are as grid/biases.h says.
GridSchedule schedule_on_grid(Schedule schedule, int multiprocessors);

std::string to_string(const GridSchedule& schedule);

}  // namespace tensormill::ir
