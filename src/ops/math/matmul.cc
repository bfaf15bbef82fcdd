// Products of matrices, and of vectors.
#include "ops/math/matmul.h"

#include "compiler/complex_numbers.h"
#include "ops/array/rows.h"
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

// The two attributes that transpose an op's operands.
struct Flags {
  const char* a;
  const char* b;
  bool conjugate = false;  // Whether they conjugate them too.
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
  const auto operand = [&](int index, const char* flag) {
    const Value x = cast(op.input(index), op.node().output_dtype(0));
    return flags.conjugate && op.attr<bool>(flag) ? conjugate(x) : x;
  };
  const Value a = operand(0, flags.a);
  const Value b = operand(1, flags.b);
  ir::Dot geometry{.batch = element_count(batch),
                   .m = dims[dims.size() - 2],
                   .n = dims.back(),
                   .transpose_a = op.attr<bool>(flags.a),
                   .transpose_b = op.attr<bool>(flags.b)};
  geometry.k = a.dim(geometry.transpose_a ? -2 : -1);
  if (b.rank() == 2 && !geometry.transpose_a) {  // One tall product beats many that share a matrix.
    geometry.m *= std::exchange(geometry.batch, 1);
    return reshape(multiply(a, b, geometry), dims);
  }
  return reshape(multiply(spread(a), spread(b), geometry), dims);
}

std::vector<Output> product_gradient(Backprop& op, Flags flags) {
  const auto product = [&](Output x, bool transpose_x, Output y, bool transpose_y) {
    const char* type = !flags.conjugate                    ? "MatMul"
                       : op.node().type() == "BatchMatMul" ? "BatchMatMul"
                                                           : "BatchMatMulV2";
    return apply(type, {cast(x, op.grad().dtype()), cast(y, op.grad().dtype())},
                 {{flags.a, transpose_x}, {flags.b, transpose_y}});
  };
  const Output a = flags.conjugate ? op.input(0) : conjugate(op.input(0));
  const Output b = flags.conjugate ? op.input(1) : conjugate(op.input(1));
  const bool ta = op.attr<bool>(flags.a);
  const bool tb = op.attr<bool>(flags.b);
  return {cast(ta ? product(b, tb, op.grad(), true) : product(op.grad(), false, b, !tb), a.dtype()),
          cast(tb ? product(op.grad(), true, a, ta) : product(a, !ta, op.grad(), false), b.dtype())};
}

Value cross(const Value& a, const Value& b) {
  const int64_t count = a.size() / 3;
  const auto term = [&](int64_t i, int64_t j) {
    return slice(reshape(a, {count, 3}), {0, i}, {count, 1}) * slice(reshape(b, {count, 3}), {0, j}, {count, 1});
  };
  const std::array columns{term(1, 2) - term(2, 1), term(2, 0) - term(0, 2), term(0, 1) - term(1, 0)};
  return reshape(concat(columns, 1), a.dims());
}

void define_ops(OpRegistry& registry) {
  registry.op("Cross")
      .input("a: T")
      .input("b: T")
      .output("product: T")
      .attr("T", kRealTypes)
      .shape([](const Inference& op) {
        const Shape shape = merge_inputs(op).with_rank_at_least(1);
        merge(shape[-1], 3);
        return shape;
      })
      .lower(formula(cross))
      .gradient(partials({
          [](Backprop& op) { return apply("Cross", {op.input(1), op.grad()}); },
          [](Backprop& op) { return apply("Cross", {op.grad(), op.input(0)}); },
      }));

  static constexpr Flags kTranspose{"transpose_a", "transpose_b"};
  const auto single = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .attr("transpose_a: bool", false)
        .attr("transpose_b: bool", false)
        .shape([](const Inference& op) {
          return product_shape(op, kTranspose, op.input(0).with_rank(2), op.input(1).with_rank(2), Shape::scalar());
        })
        .lower([](Lowering& op) { return lower_product(op, kTranspose); })
        .gradient([](Backprop& op) { return product_gradient(op, kTranspose); });
  };
  single("MatMul").input("a: T").input("b: T").output("product: T").attr("T", kInexactTypes | kIndexTypes);
  OpDef& hinted = single("SparseMatMul").output("product: float");
  for (const std::string name : {"a", "b"}) {
    hinted.input(fmt::format("{0}: T{0}", name))
        .attr(name + "_is_sparse: bool", false)
        .attr("T" + name, {DType::kFloat32, DType::kBFloat16}, DType::kFloat32);
  }

  static constexpr Flags kAdjoint{"adj_x", "adj_y", true};
  const auto batched = [&](const std::string& name, Shape (*combine_batches)(const Shape&, const Shape&)) -> OpDef& {
    return registry.op(name)
        .attr("adj_x: bool", false)
        .attr("adj_y: bool", false)
        .shape([=](const Inference& op) {
          const Shape x = op.input(0).with_rank_at_least(2);
          const Shape y = op.input(1).with_rank_at_least(2);
          return product_shape(op, kAdjoint, x, y, combine_batches(batch_of(x), batch_of(y)));
        })
        .lower([](Lowering& op) { return lower_product(op, kAdjoint); });
  };
  const auto of_one_type = [](OpDef& op) -> OpDef& {
    return op.input("x: T").input("y: T").output("output: T").attr("T", kInexactTypes | kIndexTypes);
  };
  const auto summed_gradient = [](Backprop& op) {
    const std::vector<Output> full = product_gradient(op, kAdjoint);
    return std::vector{sum_over_broadcast(full[0], op.input(0)), sum_over_broadcast(full[1], op.input(1))};
  };
  of_one_type(batched("BatchMatMul", merge)).gradient([](Backprop& op) { return product_gradient(op, kAdjoint); });
  of_one_type(batched("BatchMatMulV2", broadcast)).gradient(summed_gradient);
  OpDef& mixed = batched("BatchMatMulV3", broadcast)
                     .input("x: Ta")
                     .input("y: Tb")
                     .output("output: Tout")
                     .gradient(summed_gradient);
  for (const char* type : {"Ta", "Tb", "Tout"}) mixed.attr(type, kNumberTypes);
}

const OpFamily kFamily(define_ops);

}  // namespace

// A complex product is four real ones.
Value multiply(const Value& a, const Value& b, const ir::Dot& geometry) {
  if (!kComplexTypes.contains(a.dtype())) return dot(a, b, geometry);
  const auto part = [&](auto of_a, auto of_b) { return dot(of_a(a), of_b(b), geometry); };
  return make_complex(part(ir::real_part, ir::real_part) - part(ir::imaginary_part, ir::imaginary_part),
                      part(ir::real_part, ir::imaginary_part) + part(ir::imaginary_part, ir::real_part));
}

}  // namespace tensormill::ops
