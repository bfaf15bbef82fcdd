// Decides which instructions share a loop nest, and the order of the nests, in near-linear time.
#pragma once

#include <vector>

#include "compiler/program.h"

namespace tensormill::ir {

// Maps, gathers and writes that run in one loop nest; or else one contraction or check, with no extents.
struct Group {
  std::vector<Id> members;  // In the program's order.
  Dims extents;
};

// The groups in the order to run them, for a program with explicit storage. Views belong to no group, since each nest
// repeats those it needs. Every check comes before every update.
std::vector<Group> fuse(const Program& program);

}  // namespace tensormill::ir
