// Fails a step on a condition.
#include <limits>

#include "ops/family.h"

namespace tensormill::ops {
namespace {

Results<Tensor> check_condition(KernelContext& op) {
  if (*op.input(0).data<bool>()) return {};
  const int64_t summarize = op.attr<int64_t>("summarize");
  const int64_t limit = summarize < 0 ? std::numeric_limits<int64_t>::max() : summarize;
  std::string message = "assertion failed:";
  for (const Tensor& datum : op.inputs().subspan(1)) {
    message += datum.rank() == 0 ? " [" + to_string(datum) + "]" : " " + to_string(datum, limit);
  }
  throw Error(Code::kInvalidArgument, std::move(message));
}

void define_ops(OpRegistry& registry) {
  registry.op("Assert")
      .input("condition: bool")
      .input("data: T")
      .attr("T: list(type)")
      .attr("summarize: int", int64_t{3})
      .shape([](const Inference& op) {
        const Shape& condition = op.input(0);
        if (!condition.admits({}) && !condition.admits({1})) {
          throw invalid_argument("The condition must be a scalar, but has shape {}", to_string(condition));
        }
        return Results<Shape>();
      })
      .kernel(check_condition)
      .stateful()
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
