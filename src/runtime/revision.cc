#include "runtime/revision.h"

#include "runtime/executor.h"
#include "runtime/planner.h"

namespace tensormill {

std::vector<Tensor> Revision::run(const Plan& first, std::span<const Tensor> feeds, StepWatch& watch) {
  if (is_measured_) {
    if (final_ == nullptr) revise(first);
    return execute(*final_, feeds, watch);
  }
  MeasuredShapes& shapes = first.environment->measured_shapes;
  const MeasuredShapes::Interest interest(shapes);
  for (size_t i = 0; i < feeds.size(); ++i) shapes.note(signature_.feeds[i], feeds[i].dims());
  std::vector<Tensor> results = execute(first, feeds, watch);
  is_measured_ = true;
  return results;
}

void Revision::revise(const Plan& first) {
  const Node& any = signature_.fetches.empty() ? *signature_.targets.front() : *signature_.fetches.front().node;
  const auto lock = any.graph().lock();
  if (final_ != nullptr) return;
  Environment& environment = *first.environment;
  std::shared_ptr<const Plan> second = make_plan({signature_, &environment.default_device()}, environment);
  // The first is bound already.
  if (second->placement.moves != first.placement.moves) replacement_ = std::move(second);
  final_ = replacement_ ? replacement_.get() : &first;
}

}  // namespace tensormill
