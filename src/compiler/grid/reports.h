// What the host waits for in a run on a GPU: the verdict of each check, and the small outputs that it wants. Kernels
// write these to the report, which is host memory, so the host can go on while the rest of the run is still queued.
#pragma once

#include <span>
#include <vector>

#include "compiler/schedule.h"

namespace tensormill::ir {

struct Report {
  struct Entry {
    int buffer;  // Of kind kOutput.
    size_t offset;
    DType dtype;
  };

  struct Check {
    Complaint complaint;
    int origin;
    std::vector<int> entries;  // Whether it failed, and then the witnesses.
  };

  struct Output {
    int index;
    int entry;
  };

  std::vector<Entry> entries;
  std::vector<Check> checks;
  std::vector<Output> outputs;
  size_t bytes = 0;
};

// Turns each check into a nest that reports it, and guards the updates against their failure. The outputs that are
// reported become temporaries.
Report add_reports(Schedule& schedule, std::span<const int> host_outputs);

}  // namespace tensormill::ir
