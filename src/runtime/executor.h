#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/plan.h"
#include "runtime/rendezvous.h"
#include "runtime/step_watch.h"

namespace tensormill {

// Runs one step on the calling thread, and gives its fetches on the host. The feeds have been checked.
std::vector<Tensor> execute(const Plan& plan, std::span<const Tensor> feeds, StepWatch& watch);

// Runs this process's share of another's plan. Its last transfers are left for the caller to flush.
void execute_share(const Plan& plan, std::shared_ptr<Rendezvous> rendezvous, StepWatch& watch);

}  // namespace tensormill
