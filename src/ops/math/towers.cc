// A reduction of one tensor from each tower, with a result for each. It is one node, where TensorFlow's NcclAllReduce
// is one for each tower, so a step that wants only some of the results cannot hang.
#include "base/tensor_rows.h"
#include "devices/gpu/all_reduce.h"
#include "graph/holding_kernels.h"
#include "ops/family.h"
#include "runtime/device_formula.h"

namespace tensormill::ops {
namespace {

constexpr const char* kOp = "_TowerAllReduce";

Fn reduction_of(const OpContext& op) {
  const auto& name = op.attr<std::string>("reduction");
  return name == "sum" ? Fn::kAdd : name == "prod" ? Fn::kMul : name == "min" ? Fn::kMin : Fn::kMax;
}

bool is_arithmetic(Fn fn) { return fn == Fn::kAdd || fn == Fn::kMul; }

Results<Shape> shapes(const Inference& op) {
  if (op.input_count() == 0) throw invalid_argument("There must be at least one input");
  // NCCL does not promise to keep NaN.
  if (!is_arithmetic(reduction_of(op)) && kFloatTypes.contains(op.attr<DType>("T"))) {
    throw invalid_argument("Only integers have a minimum or maximum across towers");
  }
  Shape shape;
  for (const Shape& input : op.inputs()) shape = merge(shape, input);
  return std::vector(op.input_count(), shape);
}

// Without NCCL, one device computes the result, and the other towers fetch it.
Results<Tensor> all_reduce(KernelContext& op) {
  const Fn fn = reduction_of(op);
  if (const auto results = gpu::all_reduce(fn, op.inputs())) return *results;
  DeviceMemory* const memory = first_device_memory(op.inputs());
  std::vector<Tensor> parts;
  for (const Tensor& part : op.inputs()) parts.push_back(part.memory() != nullptr ? part.in(memory) : part);
  const Tensor& first = parts.front();
  const auto formula = [&](std::span<const Value> terms) {
    Value total = widen(terms.front());
    for (const Value& term : terms.subspan(1)) total = map(fn, total, widen(term));
    return cast(total, first.dtype());
  };
  const std::string name = kOp + op.attr<std::string>("reduction");
  return std::vector(parts.size(), compute_on_device(op, name, parts, first.dims(), first.dtype(), formula));
}

std::vector<Output> gradient(Backprop& op) {
  if (!is_arithmetic(reduction_of(op))) return {};
  const auto count = static_cast<int>(op.attr<int64_t>("N"));
  std::vector<Output> grads(count);
  for (int i = 0; i < count; ++i) grads[i] = op.grad(i);
  grads = apply_all(kOp, grads, {{"reduction", std::string("sum")}});
  if (reduction_of(op) == Fn::kAdd) return grads;
  for (int i = 0; i < count; ++i) {
    for (int other = 0; other < count; ++other) {
      if (other != i) grads[i] = grads[i] * op.input(other);
    }
  }
  return grads;
}

void define_ops(OpRegistry& registry) {
  registry.op(kOp)
      .input("inputs: N * T")
      .output("outputs: N * T")
      .attr("reduction: {sum, prod, min, max}")
      .attr("N: int")
      .attr("T", kRealTypes)
      .shape(shapes)
      .kernel(all_reduce, kHoldingKernel)
      .gradient(gradient);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
