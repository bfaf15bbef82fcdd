// Fake quantisation: floats rounded to the values that a few bits could hold, with a gradient that ignores the
// rounding.
#include "ops/nn/windows.h"

namespace tensormill::ops {
namespace {

// Evenly spaced levels from about `min` to about `max`, moved so that one of them is exactly zero. A range that is
// still [0, 0] has not been learnt yet: it gives zeros, and lets every gradient through.
class Levels {
 public:
  Levels(const Lowering& op, const Value& min, const Value& max) : is_unset_(equal(min, 0) & equal(max, 0)) {
    const int64_t steps = (int64_t{1} << op.attr<int64_t>("num_bits")) - (op.attr<bool>("narrow_range") ? 2 : 1);
    spacing_ = (max - min) / steps;
    density_ = steps / (max - min);
    const Value zero = floor(minimum(maximum(-min / spacing_, 0), steps) + 0.5);
    lowest_ = -zero * spacing_;
    highest_ = (steps - zero) * spacing_;
  }

  Value nearest(const Value& x) const {
    const Value level = floor((minimum(maximum(x, lowest_), highest_) - lowest_) * density_ + 0.5);
    return select(is_unset_, 0, level * spacing_ + lowest_);
  }

  // The gradients of x, min and max. Each element's goes to whichever of them decides its value.
  std::vector<Value> route(const Value& gradient, const Value& x) const {
    const Value is_below = ~is_unset_ & (x < lowest_);
    const Value is_above = ~is_unset_ & (x > highest_);
    const auto total = [&](const Value& mask) {
      const int64_t bounds = lowest_.size();
      const Value rows = reshape(select(mask, gradient, 0), {bounds == 0 ? 0 : x.size() / bounds, bounds});
      return reshape(sum(rows, {0}), lowest_.dims());
    };
    return {select(is_below | is_above, 0, gradient), total(is_below), total(is_above)};
  }

 private:
  Value is_unset_;
  Value spacing_;
  Value density_;
  Value lowest_;
  Value highest_;
};

void check_bits(const Inference& op) {
  const int64_t bits = op.attr<int64_t>("num_bits");
  if (bits < 2 || bits > 16) throw invalid_argument("num_bits must be between 2 and 16, but is {}", bits);
}

// Starts the definition of an op, or of its gradient op.
OpDef& quantizer(OpRegistry& registry, const std::string& name, bool is_gradient) {
  OpDef& op = registry.op(is_gradient ? name + "Gradient" : name);
  if (is_gradient) op.input("gradients: float32");
  return op.input("inputs: float32");
}

OpDef& with_bits(OpDef& op) { return op.attr("num_bits: int", int64_t{8}).attr("narrow_range: bool", false); }

void define_fixed_range(OpRegistry& registry) {
  const auto define = [&](bool is_gradient) -> OpDef& {
    OpDef& op = quantizer(registry, "FakeQuantWithMinMaxArgs", is_gradient);
    return with_bits(op.attr("min: float", -6.0).attr("max: float", 6.0)).shape([](const Inference& op) {
      check_bits(op);
      if (!(op.attr<float>("min") < op.attr<float>("max"))) throw invalid_argument("min has to be smaller than max");
      return merge(op.input(0), op.inputs().back());
    });
  };
  const auto levels = [](const Lowering& op) {
    const auto bound = [&](const char* name) { return full(op.builder(), DType::kFloat32, {}, op.attr<float>(name)); };
    return Levels(op, bound("min"), bound("max"));
  };
  define(false)
      .output("outputs: float32")
      .lower([levels](Lowering& op) { return levels(op).nearest(op.input(0)); })
      .gradient([](Backprop& op) { return apply_alike(op, op.node().type() + "Gradient", {op.grad(), op.input(0)}); });
  define(true).output("backprops: float32").lower([levels](Lowering& op) {
    return levels(op).route(op.input(0), op.input(1)).front();
  });
}

// The bounds are scalars, or vectors along the last axis.
void define_learnt_range(OpRegistry& registry, const std::string& name, int bounds_rank) {
  const auto define = [&](bool is_gradient) -> OpDef& {
    return with_bits(quantizer(registry, name, is_gradient).input("min: float32").input("max: float32"))
        .shape([=](const Inference& op) {
          check_bits(op);
          const int first = is_gradient ? 1 : 0;
          const Shape x = merge(op.input(0), op.input(first)).with_rank_at_least(bounds_rank);
          const Shape bounds =
              merge(merge(op.input(first + 1), op.input(first + 2)), bounds_rank == 0 ? Shape::scalar() : Shape{x[-1]});
          return is_gradient ? std::vector{x, bounds, bounds} : std::vector{x};
        });
  };
  define(false)
      .output("outputs: float32")
      .lower([](Lowering& op) { return Levels(op, op.input(1), op.input(2)).nearest(op.input(0)); })
      .gradient([name](Backprop& op) {
        return apply_all_alike(op, name + "Gradient", {op.grad(), op.input(0), op.input(1), op.input(2)});
      });
  define(true)
      .output("backprops_wrt_input: float32")
      .output("backprop_wrt_min: float32")
      .output("backprop_wrt_max: float32")
      .lower([](Lowering& op) { return Levels(op, op.input(2), op.input(3)).route(op.input(0), op.input(1)); });
}

void define_ops(OpRegistry& registry) {
  define_fixed_range(registry);
  define_learnt_range(registry, "FakeQuantWithMinMaxVars", 0);
  define_learnt_range(registry, "FakeQuantWithMinMaxVarsPerChannel", 1);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
