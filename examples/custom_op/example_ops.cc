// Two ops of a user's: one is a formula, which fuses with its neighbours, and the other is a plain loop.
#include <tensormill/op_library.h>

#include <vector>

namespace {

using namespace tensormill;

// Moves each element towards zero by `amount`, but not past it.
ir::Value soft_shrink(Lowering& op) {
  const ir::Value& x = op.input(0);
  const float amount = op.attr<float>("amount");
  return x - minimum(maximum(x, -amount), amount);
}

Output soft_shrink_gradient(Backprop& op) { return op.grad() * apply("Abs", {apply("Sign", {op.output()})}); }

// [7, 7, 7, 2, 7] has the values [7, 2, 7] and the lengths [3, 1, 1]. Only the data tells how many there are.
Results<Tensor> run_lengths(KernelContext& op) {
  Dims values;
  Dims lengths;
  for (const int32_t element : op.input(0).elements<int32_t>()) {
    if (values.empty() || values.back() != element) {
      values.push_back(element);
      lengths.push_back(0);
    }
    ++lengths.back();
  }
  return std::vector{Tensor::of_integers(DType::kInt32, values), Tensor::of_integers(DType::kInt64, lengths)};
}

void define_ops(OpRegistry& registry) {
  registry.op("SoftShrink")
      .input("x: T")
      .output("y: T")
      .attr("T", kFloatTypes)
      .attr("amount: float", 0.5)
      .shape([](const Inference& op) {
        const float amount = op.attr<float>("amount");
        if (amount < 0) throw invalid_argument("amount must not be negative, but is {}", amount);
        return op.input(0);
      })
      .lower(soft_shrink)
      .gradient(soft_shrink_gradient);

  registry.op("RunLengths")
      .input("x: int32")
      .output("values: int32")
      .output("lengths: int64")
      .shape([](const Inference& op) {
        op.input(0).with_rank(1);
        return std::vector{Shape::of_rank(1), Shape::of_rank(1)};
      })
      .kernel(run_lengths)
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
