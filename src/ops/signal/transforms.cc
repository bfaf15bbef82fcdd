// Fourier transforms over the last one, two or three axes.
#include "base/dtype_dispatch.h"
#include "base/thread_pool.h"
#include "ops/array/extents.h"
#include "ops/math/elementwise.h"
#include "ops/signal/fourier.h"

namespace tensormill::ops {
namespace {

// A transform along one axis. Each line is first cropped or padded to `length`.
struct Pass {
  int axis;
  int64_t length;
  int64_t kept;  // The extent of the result.
  bool is_inverse;
  DType dtype;  // If it is real, the lines are the first halves of symmetric spectra.
};

void load(const Tensor& x, int64_t first, int64_t step, std::span<std::complex<double>> line) {
  dispatch(x.dtype(), [&]<typename T>(std::type_identity<T>) {
    if constexpr (Complex<T> || std::is_same_v<T, float>) {
      for (int64_t i = 0; i < std::ssize(line); ++i) line[i] = x.data<T>()[first + i * step];
    }
  });
}

void store(std::span<const std::complex<double>> line, const Tensor& x, int64_t first, int64_t step) {
  dispatch(x.dtype(), [&]<typename T>(std::type_identity<T>) {
    for (int64_t i = 0; i < std::ssize(line); ++i) {
      if constexpr (Complex<T>) x.data<T>()[first + i * step] = T(line[i]);
      if constexpr (std::is_same_v<T, float>) x.data<T>()[first + i * step] = static_cast<T>(line[i].real());
    }
  });
}

Tensor transform(const Tensor& x, const Pass& pass) {
  Dims dims = x.dims();
  const int64_t extent = std::exchange(dims[pass.axis], pass.kept);
  if (x.size() == 0 || pass.length == 0) return Tensor::filled(pass.dtype, dims, 0);
  const Tensor result(pass.dtype, dims);
  const int64_t step = row_major_strides(dims)[pass.axis];
  const int64_t lines = result.size() / pass.kept;
  const int64_t tasks = std::clamp<int64_t>(result.size() / 8192, 1, std::min<int64_t>(lines, thread_count()));
  const int64_t given = pass.dtype == DType::kFloat32 ? pass.length / 2 + 1 : pass.length;
  parallel_for(tasks, [&](int64_t task) {
    Fourier fourier(pass.length);
    Fourier::Signal line;
    for (int64_t i = lines * task / tasks; i < lines * (task + 1) / tasks; ++i) {
      line.assign(pass.length, 0);
      load(x, i / step * extent * step + i % step, step, std::span(line).first(std::min(extent, given)));
      for (int64_t k = given; k < pass.length; ++k) line[k] = std::conj(line[pass.length - k]);
      pass.is_inverse ? fourier.inverse(line) : fourier.forward(line);
      store(std::span(line).first(pass.kept), result, i / step * pass.kept * step + i % step, step);
    }
  });
  return result;
}

// A real transform's halved axis is the last, so it goes first on the way there and last on the way back.
OpDef::Kernel transform_kernel(int rank, bool is_inverse) {
  return [=](KernelContext& op) {
    const Dims& dims = op.output_shape(0).dims();
    const DType dtype = op.node().output_dtype(0);
    Tensor x = op.input(0);
    const Dims lengths = op.input_count() == 2 ? op.input(1).integers() : Dims(dims.end() - rank, dims.end());
    for (int done = 0; done < rank; ++done) {
      const int i = is_inverse ? done : rank - 1 - done;
      const int axis = x.rank() - rank + i;
      x = transform(x, {axis, lengths[i], dims[axis], is_inverse, done + 1 == rank ? dtype : DType::kComplex128});
    }
    return x;
  };
}

OpDef::ShapeRule real_shape(int rank, bool is_inverse) {
  return [=](const Inference& op) {
    const Shape x = op.input(0).with_rank_at_least(rank);
    merge(op.input(1), Shape{rank});
    Dims lengths = op.shape_value(1).with_rank(rank).dims();
    if (!is_inverse && lengths.back() > 0) lengths.back() = lengths.back() / 2 + 1;
    return x.has_rank() ? joined({leading(x, x.rank() - rank), lengths}) : Shape();
  };
}

Output last(Output vector, int64_t count) {
  Graph& graph = vector.graph();
  return apply("StridedSlice", {vector, int_vector(graph, {-count}), int_vector(graph, {0}), int_vector(graph, {1})},
               {{"end_mask", int64_t{1}}});
}

Output point_count(Output lengths, DType dtype) {
  return cast(apply("Prod", {lengths, int_scalar(lengths.graph(), 0)}), dtype);
}

// How often each frequency of a half spectrum appears in the whole, over the number of points.
Output multiplicities(Backprop& op) {
  const auto integer = [&](int64_t number) { return int_scalar(op.graph(), number); };
  const Output length = reshape(last(op.input(1), 1), int_vector(op.graph(), {}));
  const Output twice = apply("Range", {integer(0), length + 1, integer(2)});
  const Output has_mirror = apply("LogicalAnd", {apply_binary("Greater", twice, 0), apply("Less", {twice, length})});
  return cast((1 + cast(has_mirror, DType::kFloat32)) / point_count(op.input(1), DType::kFloat32), DType::kComplex64);
}

// Crops and pads a gradient to the shape of the op's input.
Output fitted(Backprop& op, Output gradient) {
  const Output shape = shape_of(op.input(0));
  const Output common = apply("Minimum", {shape, shape_of(gradient)});
  const Output paddings = apply("Pack", {zeros_like(shape), shape - common}, {{"axis", int64_t{1}}});
  return reshape(apply("Pad", {apply("Slice", {gradient, zeros_like(shape), common}), paddings}), shape);
}

void define_transforms(OpRegistry& registry, int rank, const std::string& name) {
  for (const bool is_inverse : {false, true}) {
    const std::string prefix = is_inverse ? "I" : "";
    const std::string opposite = is_inverse ? "" : "I";
    registry.op(prefix + name)
        .input("input: Tcomplex")
        .output("output: Tcomplex")
        .attr("Tcomplex", kComplexTypes, DType::kComplex64)
        .shape([=](const Inference& op) { return op.input(0).with_rank_at_least(rank); })
        .kernel(transform_kernel(rank, is_inverse))
        .gradient([=](Backprop& op) {
          const Output points = point_count(last(shape_of(op.grad()), rank), op.grad().dtype());
          const Output back = apply(opposite + name, {op.grad()});
          return is_inverse ? back / points : back * points;
        });

    registry.op(prefix + "R" + name)
        .input(is_inverse ? "input: complex64" : "input: float32")
        .known_input("fft_length: int32")
        .output(is_inverse ? "output: float32" : "output: complex64")
        .shape(real_shape(rank, is_inverse))
        .kernel(transform_kernel(rank, is_inverse))
        .gradient([=](Backprop& op) {
          const auto back = [&](Output x) { return apply(opposite + "R" + name, {x, op.input(1)}); };
          return fitted(op, is_inverse ? back(op.grad()) * multiplicities(op) : back(op.grad() / multiplicities(op)));
        });
  }
}

void define_ops(OpRegistry& registry) {
  define_transforms(registry, 1, "FFT");
  define_transforms(registry, 2, "FFT2D");
  define_transforms(registry, 3, "FFT3D");
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
