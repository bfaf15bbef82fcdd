// Between complex numbers and their parts. They are kernels because compiled code has no complex type.
#include <complex>

#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

constexpr DTypeSet kPartTypes{DType::kFloat32, DType::kFloat64};

DType part_type(DType dtype) { return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64; }

void require_pair(DType part, DType whole) {
  if (part != part_type(whole)) throw invalid_argument("The parts of {} are not {}", to_string(whole), to_string(part));
}

// Calls `visit` with a zero of the type of a complex dtype's parts.
template <typename Visitor>
void visit_part(DType dtype, Visitor visit) {
  return dtype == DType::kComplex64 ? visit(float{}) : visit(double{});
}

// A kernel that applies `function` to each complex number.
template <typename Function>
OpDef::Kernel on_each(Function function, const char* dtype_attr) {
  return [=](KernelContext& op) {
    const Tensor& x = op.input(0);
    Tensor result(op.attr<DType>(dtype_attr), x.dims());
    visit_part(x.dtype(), [&]<typename T>(T) {
      using Result = std::invoke_result_t<Function, std::complex<T>>;
      std::ranges::transform(x.elements<std::complex<T>>(), result.data<Result>(), function);
    });
    return result;
  };
}

Tensor join_parts(KernelContext& op) {
  const Tensor result(op.attr<DType>("Tout"), op.output_shape(0).dims());
  for (const int part : {0, 1}) {
    const std::vector<int64_t> from = broadcast_positions(op.input(part).dims(), result.dims());
    visit_part(result.dtype(), [&]<typename T>(T) {
      const T* numbers = op.input(part).data<T>();
      for (size_t i = 0; i < from.size(); ++i) result.data<T>()[2 * i + part] = numbers[from[i]];
    });
  }
  return result;
}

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
      .kernel(join_parts)
      .gradient([](Backprop& op) {
        return std::vector{sum_over_broadcast(part("Real", op.grad()), op.input(0)),
                           sum_over_broadcast(part("Imag", op.grad()), op.input(1))};
      });

  const auto to_real = [&](const char* name, auto function, const char* input = "input: T",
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
        .kernel(on_each(function, "Tout"));
  };
  to_real("Real", [](auto z) { return z.real(); }).gradient([](Backprop& op) {
    return cast(op.grad(), op.input(0).dtype());
  });
  to_real("Imag", [](auto z) { return z.imag(); }).gradient(times_i);
  to_real("Angle", [](auto z) { return std::arg(z); }).gradient([](Backprop& op) {
    return times_i(op) / conjugate(op.input(0));
  });
  to_real(
      "ComplexAbs", [](auto z) { return std::abs(z); }, "x: T", "y: Tout")
      .gradient([](Backprop& op) {
        const Output scale = apply("DivNoNan", {op.grad(), op.output()});
        return whole(op, scale * part("Real", op.input(0)), scale * part("Imag", op.input(0)));
      });

  registry.op("Conj")
      .input("input: T")
      .output("output: T")
      .attr("T", kComplexTypes, DType::kComplex64)
      .shape(same_as_input)
      .kernel(on_each([](auto z) { return std::conj(z); }, "T"))
      .gradient([](Backprop& op) { return conjugate(op.grad()); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
