#pragma once

#include <span>
#include <vector>

#include "runtime/plan.h"
#include "runtime/step_watch.h"

namespace tensormill {

// Runs one step on the calling thread, and gives its fetches on the host. The feeds have been checked.
std::vector<Tensor> execute(const Plan& plan, std::span<const Tensor> feeds, StepWatch& watch);

}  // namespace tensormill
