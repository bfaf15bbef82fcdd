// Matrix products.
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

// The two attributes that transpose an op's operands.
struct Flags {
  const char* a;
  const char* b;
};

Shape batch_of(const Shape& matrices) {
  return matrices.has_rank() ? Shape(Dims(matrices.dims().begin(), matrices.dims().end() - 2)) : Shape();
}

Shape product_shape(const Inference& op, Flags flags, const Shape& a, const Shape& b, const Shape& batch) {
  const int a_inner = op.attr<bool>(flags.a) ? -2 : -1;
  const int b_inner = op.attr<bool>(flags.b) ? -1 : -2;
  if (a[a_inner] != kUnknown && b[b_inner] != kUnknown && a[a_inner] != b[b_inner]) {
    throw invalid_argument("Dimensions must be equal, but are {} and {}", a[a_inner], b[b_inner]);
  }
  if (!batch.has_rank()) return {};
  Dims dims = batch.dims();
  dims.insert(dims.end(), {a[-3 - a_inner], b[-3 - b_inner]});
  return dims;
}

Value lower_product(Lowering& op, Flags flags) {
  const Dims& dims = op.output_dims();
  const Dims batch = batch_of(dims).dims();
  const auto spread = [&](const Value& x) {
    Dims full = batch;
    full.insert(full.end(), {x.dim(-2), x.dim(-1)});
    return broadcast_to(x, full);
  };
  const Value& a = op.input(0);
  const Value& b = op.input(1);
  ir::Dot geometry{.batch = element_count(batch),
                   .m = dims[dims.size() - 2],
                   .n = dims.back(),
                   .transpose_a = op.attr<bool>(flags.a),
                   .transpose_b = op.attr<bool>(flags.b)};
  geometry.k = a.dim(geometry.transpose_a ? -2 : -1);
  if (b.rank() == 2 && !geometry.transpose_a) {  // One tall product beats many that share a matrix.
    geometry.m *= std::exchange(geometry.batch, 1);
    return reshape(dot(a, b, geometry), dims);
  }
  return reshape(dot(spread(a), spread(b), geometry), dims);
}

std::vector<Output> product_gradient(Backprop& op, Flags flags) {
  const auto product = [&](Output x, bool transpose_x, Output y, bool transpose_y) {
    return apply(op.node().type(), {x, y}, {{flags.a, transpose_x}, {flags.b, transpose_y}});
  };
  const Output a = op.input(0);
  const Output b = op.input(1);
  const bool ta = op.attr<bool>(flags.a);
  const bool tb = op.attr<bool>(flags.b);
  return {ta ? product(b, tb, op.grad(), true) : product(op.grad(), false, b, !tb),
          tb ? product(op.grad(), true, a, ta) : product(a, !ta, op.grad(), false)};
}

void define_ops(OpRegistry& registry) {
  static constexpr Flags kTranspose{"transpose_a", "transpose_b"};
  registry.op("MatMul")
      .input("a: T")
      .input("b: T")
      .output("product: T")
      .attr("transpose_a: bool", false)
      .attr("transpose_b: bool", false)
      .attr("T", kFloatTypes | kIndexTypes)
      .shape([](const Inference& op) {
        return product_shape(op, kTranspose, op.input(0).with_rank(2), op.input(1).with_rank(2), Shape::scalar());
      })
      .lower([](Lowering& op) { return lower_product(op, kTranspose); })
      .gradient([](Backprop& op) { return product_gradient(op, kTranspose); });

  static constexpr Flags kAdjoint{"adj_x", "adj_y"};
  const auto batched = [&](const std::string& name, Shape (*combine_batches)(const Shape&, const Shape&)) -> OpDef& {
    return registry.op(name)
        .input("x: T")
        .input("y: T")
        .output("output: T")
        .attr("T", kFloatTypes | kIndexTypes)
        .attr("adj_x: bool", false)
        .attr("adj_y: bool", false)
        .shape([=](const Inference& op) {
          const Shape x = op.input(0).with_rank_at_least(2);
          const Shape y = op.input(1).with_rank_at_least(2);
          return product_shape(op, kAdjoint, x, y, combine_batches(batch_of(x), batch_of(y)));
        })
        .lower([](Lowering& op) { return lower_product(op, kAdjoint); });
  };
  batched("BatchMatMul", merge).gradient([](Backprop& op) { return product_gradient(op, kAdjoint); });
  batched("BatchMatMulV2", broadcast).gradient([](Backprop& op) {
    const std::vector<Output> full = product_gradient(op, kAdjoint);
    return std::vector{sum_over_broadcast(full[0], op.input(0)), sum_over_broadcast(full[1], op.input(1))};
  });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
