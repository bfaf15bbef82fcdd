#include "runtime/callable.h"

#include "runtime/executor.h"
#include "runtime/kernel_call.h"
#include "runtime/planner.h"
#include "runtime/variable_handles.h"

namespace tensormill {
namespace {

// A session plans each function once. The graph's lock guards this.
struct PlannedFunction final : Object {
  std::shared_ptr<const Plan> plan;
};

}  // namespace

Callable::Callable(KernelContext& op, std::string_view attr, std::span<const Tensor> captured) {
  const Function& function = *op.attr<const Function*>(attr);
  if (captured.size() > function.arguments.size()) {
    throw invalid_argument("A function of {} arguments was given {}", function.arguments.size(), captured.size());
  }
  // The variables whose handles it captures are planned into it.
  std::vector<Variable*> variables(function.arguments.size() - captured.size());
  std::string key = "function:" + function.name;
  for (const Tensor& tensor : captured)
    key += fmt::format(":{}", static_cast<void*>(variables.emplace_back(variable_in(tensor))));
  const Handle entry = op.resource(key, [] { return std::make_shared<PlannedFunction>(); });
  {
    const auto lock = op.node().graph().lock();
    std::shared_ptr<const Plan>& plan = static_cast<PlannedFunction&>(*entry).plan;
    if (!plan) {
      Environment& environment = dynamic_cast<KernelCall&>(op).environment();
      const PlanRequest request{.signature = {function.arguments, function.results, function.targets},
                                .default_device = &environment.host(),
                                .caller = PlanRequest::Caller::kKernel,
                                .stays_in_task = true,
                                .captured = std::move(variables)};
      plan = make_plan(request, environment);
    }
    plan_ = plan;
  }
  for (const Tensor& tensor : captured) captured_.push_back(tensor.owned());
  is_stateful_ = !function.targets.empty();
}

std::vector<Tensor> Callable::operator()(std::vector<Tensor> arguments, StepWatch& watch) const {
  arguments.insert(arguments.end(), captured_.begin(), captured_.end());
  if (arguments.size() != plan_->feeds.size()) {
    throw invalid_argument("A function of {} arguments was given {}", plan_->feeds.size(), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Plan::Feed& expected = plan_->feeds[i];
    if (arguments[i].dtype() == expected.dtype && expected.shape.admits(arguments[i].dims())) continue;
    throw invalid_argument("Argument '{}' should be {} of shape {}, but is {} of shape {}", expected.output.name(),
                           to_string(expected.dtype), to_string(expected.shape), to_string(arguments[i].dtype()),
                           to_string(arguments[i].dims()));
  }
  return execute(*plan_, arguments, watch);
}

StepWatch& watch_of(KernelContext& op) { return dynamic_cast<KernelCall&>(op).watch(); }

}  // namespace tensormill
