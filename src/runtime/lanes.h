// A device keeps its own form of weights for as long as their revision stands. A tensor that is invariant in a loop has
// no revision, so each run of the loop borrows some, and advances them. Any thread may borrow.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "compiler/program.h"

namespace tensormill {

class Lanes {
 public:
  using Revisions = std::vector<ir::Revision>;
  using Lease = std::unique_ptr<Revisions, std::function<void(Revisions*)>>;  // It must not outlast the Lanes.

  // Runs that overlap get different ones. Every call must ask for the same count.
  Lease borrow(size_t count) {
    const std::lock_guard lock(mutex_);
    if (free_.empty()) free_.push_back(all_.emplace_back(std::make_unique<Revisions>(count)).get());
    Revisions* const revisions = free_.back();
    free_.pop_back();
    for (ir::Revision& revision : *revisions) ++revision;
    return {revisions, [this](Revisions* returned) {
              const std::lock_guard lock(mutex_);
              free_.push_back(returned);
            }};
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Revisions>> all_;
  std::vector<Revisions*> free_;
};

}  // namespace tensormill
