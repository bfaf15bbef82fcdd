// Fourier transforms over the last one, two or three axes.
#include <array>

#include "base/parallel_ranges.h"
#include "devices/cpu/transposition.h"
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

// The lines that one thread takes together fill a vector, unless they are so long that their copies would be a burden.
constexpr int64_t kMostLinesAtOnce = 16;
constexpr int64_t kMostPointsAtOnce = 1 << 20;
constexpr int64_t kLeastPointsOfTask = 8192;

// Neighbouring lines along one axis of a real or complex tensor, whose parts are of type T.
template <typename T>
class Lines {
 public:
  Lines(const Tensor& x, int axis, int64_t first, int64_t count)
      : count_(count), is_complex_(kComplexTypes.contains(x.dtype())) {
    const int64_t step = row_major_strides(x.dims())[axis];
    const int64_t parts = is_complex_ ? 2 : 1;
    step_ = step * parts;
    for (int64_t i = first; i < first + count; ++i) {
      starts_[i - first] = x.data<T>() + (i / step * x.dims()[axis] * step + i % step) * parts;
    }
  }

  void load(int64_t points, Signals<T>& signals) const {
    if (are_columns()) {
      for (int64_t k = 0; k < points; ++k) {
        deinterleave(starts_[0] + k * step_, &signals.real[k * count_], &signals.imaginary[k * count_]);
      }
      return;
    }
    if (!are_rows()) {
      return each(points, [&](const T* point, int64_t place) {
        signals.real[place] = point[0];
        if (is_complex_) signals.imaginary[place] = point[1];
      });
    }
    if (!is_complex_)
      return cpu::transpose_matrix<T>({starts_[0], pitch()}, count_, points, {signals.real.data(), count_});
    by_blocks(points, [&](Block& block, int64_t first, int64_t size) {
      cpu::transpose_matrix<T>({starts_[0] + 2 * first, pitch()}, count_, 2 * size, {block[0].data(), count_});
      for (int64_t k = 0; k < size; ++k) {
        std::ranges::copy(block[2 * k], &signals.real[(first + k) * count_]);
        std::ranges::copy(block[2 * k + 1], &signals.imaginary[(first + k) * count_]);
      }
    });
  }

  void store(int64_t points, const Signals<T>& signals) const {
    if (are_columns()) {
      for (int64_t k = 0; k < points; ++k) {
        interleave(&signals.real[k * count_], &signals.imaginary[k * count_], starts_[0] + k * step_);
      }
      return;
    }
    if (!are_rows()) {
      return each(points, [&](T* point, int64_t place) {
        point[0] = signals.real[place];
        if (is_complex_) point[1] = signals.imaginary[place];
      });
    }
    if (!is_complex_)
      return cpu::transpose_matrix<T>({signals.real.data(), count_}, points, count_, {starts_[0], pitch()});
    by_blocks(points, [&](Block& block, int64_t first, int64_t size) {
      for (int64_t k = 0; k < size; ++k) {
        std::copy_n(&signals.real[(first + k) * count_], kMostLinesAtOnce, block[2 * k].data());
        std::copy_n(&signals.imaginary[(first + k) * count_], kMostLinesAtOnce, block[2 * k + 1].data());
      }
      cpu::transpose_matrix<T>({block[0].data(), count_}, 2 * size, count_, {starts_[0] + 2 * first, pitch()});
    });
  }

 private:
  static constexpr int64_t kPointsOfBlock = 32;
  using Block = std::array<std::array<T, kMostLinesAtOnce>, 2 * kPointsOfBlock>;

  // A full set of lines along the last axis moves by transposing.
  bool are_rows() const { return count_ == kMostLinesAtOnce && step_ == (is_complex_ ? 2 : 1); }
  int64_t pitch() const { return starts_[1] - starts_[0]; }

  // A full set of complex lines that lie side by side moves in vectors.
  bool are_columns() const {
    return count_ == kMostLinesAtOnce && is_complex_ && starts_.back() - starts_[0] == 2 * (count_ - 1);
  }

  static void deinterleave(const T* __restrict pairs, T* __restrict real, T* __restrict imaginary) {
    for (int64_t i = 0; i < kMostLinesAtOnce; ++i) {
      real[i] = pairs[2 * i];
      imaginary[i] = pairs[2 * i + 1];
    }
  }

  static void interleave(const T* __restrict real, const T* __restrict imaginary, T* __restrict pairs) {
    for (int64_t i = 0; i < kMostLinesAtOnce; ++i) {
      pairs[2 * i] = real[i];
      pairs[2 * i + 1] = imaginary[i];
    }
  }

  static void by_blocks(int64_t points, auto visit) {
    Block block;
    for (int64_t first = 0; first < points; first += kPointsOfBlock) {
      visit(block, first, std::min(kPointsOfBlock, points - first));
    }
  }

  void each(int64_t points, auto visit) const {
    for (int64_t k = 0; k < points; ++k) {
      for (int64_t i = 0; i < count_; ++i) visit(starts_[i] + k * step_, k * count_ + i);
    }
  }

  std::array<T*, kMostLinesAtOnce> starts_{};
  int64_t step_;
  int64_t count_;
  bool is_complex_;
};

template <typename T>
void mirror_from(int64_t given, int64_t length, Signals<T>& signals) {
  for (int64_t k = given; k < length; ++k) {
    for (int64_t i = 0; i < signals.count; ++i) {
      signals.real[k * signals.count + i] = signals.real[(length - k) * signals.count + i];
      signals.imaginary[k * signals.count + i] = -signals.imaginary[(length - k) * signals.count + i];
    }
  }
}

// Calls `compute` on a few neighbouring lines at a time, as signals of `length` with `given` points from x.
template <typename T>
Tensor by_lines(const Tensor& x, const Pass& pass, int64_t length, int64_t given, auto compute) {
  Dims dims = x.dims();
  const int64_t extent = std::exchange(dims[pass.axis], pass.kept);
  const Tensor result(pass.dtype, dims);
  const int64_t at_once = std::clamp<int64_t>(kMostPointsAtOnce / length, 1, kMostLinesAtOnce);
  parallel_ranges(result.size() / pass.kept, kLeastPointsOfTask / pass.kept, [&](int64_t begin, int64_t end) {
    Signals<T> signals;
    for (int64_t first = begin; first < end; first += at_once) {
      signals.clear(std::min(at_once, end - first), length);
      Lines<T>(x, pass.axis, first, signals.count).load(std::min(extent, given), signals);
      compute(signals);
      Lines<T>(result, pass.axis, first, signals.count).store(pass.kept, signals);
    }
  });
  return result;
}

template <typename T>
Tensor transform(const Tensor& x, const Pass& pass) {
  Dims dims = x.dims();
  if (x.size() == 0 || pass.length == 0) {
    dims[pass.axis] = pass.kept;
    return Tensor::filled(pass.dtype, dims, 0);
  }
  if (kFloatTypes.contains(x.dtype()) && pass.length % 2 == 0 && dims.back() % 2 == 0) {
    dims.back() /= 2;
    const RealFourier<T> fourier(pass.length);
    return by_lines<T>(Tensor::borrow(pass.dtype, dims, x.data()), pass, pass.length / 2, pass.length / 2,
                       [&](Signals<T>& signals) { fourier.forward(signals); });
  }
  const Fourier<T> fourier(pass.length);
  const int64_t given = pass.dtype == DType::kFloat32 ? pass.length / 2 + 1 : pass.length;
  return by_lines<T>(x, pass, pass.length, given, [&](Signals<T>& signals) {
    mirror_from(given, pass.length, signals);
    pass.is_inverse ? fourier.inverse(signals) : fourier.forward(signals);
  });
}

// A real transform's halved axis is the last, so it goes first on the way there and last on the way back.
OpDef::Kernel transform_kernel(int rank, bool is_inverse) {
  return [=](KernelContext& op) {
    const Dims& dims = op.output_shape(0).dims();
    const DType dtype = op.node().output_dtype(0);
    const DType spectrum = dtype == DType::kFloat32 ? DType::kComplex64 : dtype;
    Tensor x = op.input(0);
    const Dims lengths = op.input_count() == 2 ? op.input(1).integers() : Dims(dims.end() - rank, dims.end());
    for (int done = 0; done < rank; ++done) {
      const int i = is_inverse ? done : rank - 1 - done;
      const int axis = x.rank() - rank + i;
      const Pass pass{axis, lengths[i], dims[axis], is_inverse, done + 1 == rank ? dtype : spectrum};
      x = spectrum == DType::kComplex64 ? transform<float>(x, pass) : transform<double>(x, pass);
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
