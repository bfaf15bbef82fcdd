// Chooses what runs each product of a schedule.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/schedule.h"
#include "devices/cpu/contractions.h"
#include "devices/cpu/weight_cache.h"

namespace tensormill::cpu {

// What an ir::Call runs. A product has the operands (first, second) and maybe scratch memory. Arranging has one.
struct Routine {
  std::shared_ptr<const Contraction> contraction;
  bool arranges = false;
  std::shared_ptr<ArrangedWeights> kept;  // If the arrangement outlasts the run.
};

// Numbers each call's routine. Weights that several calls, slices or runs will read get a call that arranges them.
// `revisions` are those of the program's inputs.
std::vector<Routine> choose_routines(ir::Schedule& schedule, std::span<const ir::Revision* const> revisions,
                                     WeightCache& cache);

}  // namespace tensormill::cpu
