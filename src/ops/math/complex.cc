// Between complex numbers and their parts.
#include "compiler/complex_numbers.h"
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

constexpr DTypeSet kPartTypes{DType::kFloat32, DType::kFloat64};

DType part_type(DType dtype) { return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64; }

void require_pair(DType part, DType whole) {
  if (part != part_type(whole)) throw invalid_argument("The parts of {} are not {}", to_string(whole), to_string(part));
}

Value angle(const Value& z) { return map(Fn::kAtan2, imaginary_part(z), real_part(z)); }
Value magnitude(const Value& z) { return hypot(real_part(z), imaginary_part(z)); }

Output part(const char* op, Output z) { return apply(op, {z}, {{"Tout", part_type(z.dtype())}}); }

// A complex number of the dtype of the op's input.
Output whole(Backprop& op, Output real, Output imaginary) {
  return apply("Complex", {real, imaginary}, {{"Tout", op.input(0).dtype()}});
}

Output times_i(Backprop& op) { return whole(op, scalar_like(op.grad(), 0), op.grad()); }

void define_ops(OpRegistry& registry) {
  registry.op("Complex")
      .input("real: T")
      .input("imag: T")
      .output("out: Tout")
      .attr("T", kPartTypes, DType::kFloat32)
      .attr("Tout", kComplexTypes, DType::kComplex64)
      .shape([](const Inference& op) {
        require_pair(op.attr<DType>("T"), op.attr<DType>("Tout"));
        return broadcast_inputs(op);
      })
      .lower([](Lowering& op) { return make_complex(op.input(0), op.input(1)); })
      .gradient([](Backprop& op) {
        return std::vector{sum_over_broadcast(part("Real", op.grad()), op.input(0)),
                           sum_over_broadcast(part("Imag", op.grad()), op.input(1))};
      });

  const auto to_real = [&](const char* name, Value (*function)(const Value&), const char* input = "input: T",
                           const char* output = "output: Tout") -> OpDef& {
    return registry.op(name)
        .input(input)
        .output(output)
        .attr("T", kComplexTypes, DType::kComplex64)
        .attr("Tout", kPartTypes, DType::kFloat32)
        .shape([](const Inference& op) {
          require_pair(op.attr<DType>("Tout"), op.attr<DType>("T"));
          return op.input(0);
        })
        .lower([function](Lowering& op) { return function(op.input(0)); });
  };
  to_real("Real", ir::real_part).gradient([](Backprop& op) { return cast(op.grad(), op.input(0).dtype()); });
  to_real("Imag", ir::imaginary_part).gradient(times_i);
  to_real("Angle", angle).gradient([](Backprop& op) { return times_i(op) / conjugate(op.input(0)); });
  to_real("ComplexAbs", magnitude, "x: T", "y: Tout").gradient([](Backprop& op) {
    const Output scale = apply("DivNoNan", {op.grad(), op.output()});
    return whole(op, scale * part("Real", op.input(0)), scale * part("Imag", op.input(0)));
  });

  registry.op("Conj")
      .input("input: T")
      .output("output: T")
      .attr("T", kComplexTypes, DType::kComplex64)
      .shape(same_as_input)
      .lower([](Lowering& op) { return make_complex(real_part(op.input(0)), -imaginary_part(op.input(0))); })
      .gradient([](Backprop& op) { return conjugate(op.grad()); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
