// A step that was placed without some of its shapes. Its first run measures them, and its second places it again, once
// and for all. Any thread may call it.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "runtime/plan.h"

namespace tensormill {

class Revision {
 public:
  explicit Revision(Signature signature) : signature_(std::move(signature)) {}

  // As execute() does, with the plan that has this revision or with the one that has replaced it.
  std::vector<Tensor> run(const Plan& first, std::span<const Tensor> feeds, StepWatch& watch);

 private:
  void revise(const Plan& first);

  Signature signature_;
  std::atomic<bool> is_measured_;
  std::atomic<const Plan*> final_;
  std::shared_ptr<const Plan> replacement_;  // The graph's lock guards it.
};

}  // namespace tensormill
