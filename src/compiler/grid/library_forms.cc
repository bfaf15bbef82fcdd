#include "compiler/grid/library_forms.h"

#include <algorithm>

#include "compiler/rewriter.h"

namespace tensormill::ir {
namespace {

using Pass = Convolution::Pass;

// How much the limit on looped products moves. Libraries are slower at small convolutions than at small dots, and have
// tensor cores for half precision.
constexpr int kLossOfConvolutions = 4;
constexpr int kGainOfTensorCores = 64;

// With fewer rows, a product does not repay transposing its other operand.
constexpr int64_t kLeastRowsToTranspose = 16;

bool suits_loops(double multiplications, int64_t limit, DType dtype) {
  return multiplications * (kHalfTypes.contains(dtype) ? kGainOfTensorCores : 1) <= static_cast<double>(limit);
}

// A view's elements in memory of their own, in its order.
Value stored(const Value& view) {
  const Instruction copy{.opcode = Opcode::kMap, .dtype = view.dtype(), .size = view.size(), .operands = {view.id()}};
  return {view.builder(), view.builder().add(copy), view.dims()};
}

// As a library sums: from +0, and in float32 unless the operands are wider. The axes keep an extent of 1.
Value sum_of_products(const Value& x, const Value& y, const Dims& axes) {
  const Value terms = widen(x) * widen(y);
  Dims kept = terms.dims();
  for (const int64_t axis : axes) kept[axis] = 1;
  Layout layout{terms.dims(), row_major_strides(kept)};
  for (const int64_t axis : axes) layout.strides[axis] = 0;
  return write(Fn::kAdd, full(x.builder(), terms.dtype(), kept, 0), terms, layout);
}

bool is_product(const Instruction& instruction) {
  return instruction.opcode == Opcode::kDot || instruction.opcode == Opcode::kConvolution;
}

// Adds zeros round x, or takes elements away where a count is negative.
Value reframe(const Value& x, Dims before, Dims after) {
  Dims begin(x.rank());
  Dims extents = x.dims();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t whole = x.dim(axis) + before[axis] + after[axis];
    begin[axis] = std::max<int64_t>(-before[axis], 0);
    before[axis] = std::clamp<int64_t>(before[axis], 0, whole);
    extents[axis] = std::clamp<int64_t>(x.dim(axis) - begin[axis], 0, whole - before[axis]);
    after[axis] = whole - before[axis] - extents[axis];
  }
  const Value inner = slice(x, begin, extents);
  return element_count(extents) == x.size() && before == Dims(x.rank()) && after == before
             ? inner
             : pad(inner, before, after, 0);
}

// A convolution of the input with some of its padding made real.
struct Framing {
  Framing(const Convolution& original, bool may_pad) : inner(original) {
    for (int axis = 1; Window & window : inner.windows) {
      const int64_t span = (window.taps - 1) * window.dilation + 1;
      const int64_t rest = (window.output - 1) * window.stride + span - window.padding - window.input;
      const bool is_even = window.padding >= std::max<int64_t>(rest, 0) && window.padding - rest < window.stride;
      if (!may_pad || !is_even) {
        const int64_t kept = may_pad ? std::max<int64_t>(std::min(window.padding, rest), 0) : 0;
        before[axis] = std::exchange(window.padding, kept) - kept;
        after[axis] = rest - kept;
        window.input += before[axis] + after[axis];
      }
      ++axis;
    }
  }

  static Dims images(const Convolution& c, int64_t Window::* extent, int64_t channels) {
    return {c.batch, c.windows[0].*extent, c.windows[1].*extent, channels};
  }
  Dims input() const { return images(inner, &Window::input, inner.in_channels); }

  Value framed(const Value& x) const {
    Dims dims = input();
    for (const int axis : {1, 2}) dims[axis] -= before[axis] + after[axis];
    return reframe(reshape(x, dims), before, after);
  }
  Value unframed(const Value& x) const {
    return reframe(reshape(x, input()), {0, -before[1], -before[2], 0}, {0, -after[1], -after[2], 0});
  }

  Convolution inner;
  Dims before = Dims(4);
  Dims after = Dims(4);
};

Value product(Opcode opcode, const auto& geometry, const Value& first, const Value& second, int64_t size) {
  Builder& builder = first.builder();
  return {builder,
          builder.add({.opcode = opcode,
                       .dtype = first.dtype(),
                       .size = size,
                       .operands = {first.id(), second.id()},
                       .detail = geometry}),
          {size}};
}

Value multiply(const Dot& dot, const Value& a, const Value& b, int64_t largest_looped) {
  const auto [batch, m, n, k, transpose_a, transpose_b] = dot;
  if (k > 1 && !suits_loops(1.0 * batch * m * n * k, largest_looped, a.dtype())) {
    return product(Opcode::kDot, dot, a, b, batch * m * n);
  }
  if (transpose_b && m >= kLeastRowsToTranspose && n > 1 && k > 1) {
    return multiply({batch, m, n, k, transpose_a}, a, stored(transpose(reshape(b, {batch, n, k}), {0, 2, 1})),
                    largest_looped);
  }
  // The last loop is the one along which the larger operand is dense.
  const bool sums_last = n == 1 ? !transpose_a : transpose_b && (m == 1 || !transpose_a);
  const auto spread = [&](const Value& x, const Dims& strides) {
    const Value terms = read(x, {{batch, m, k, n}, strides});
    return sums_last ? transpose(terms, {0, 1, 3, 2}) : terms;
  };
  return cast(sum_of_products(spread(a, {m * k, transpose_a ? 1 : k, transpose_a ? m : 1, 0}),
                              spread(b, {k * n, 0, transpose_b ? 1 : n, transpose_b ? k : 1}), {sums_last ? 3 : 2}),
              a.dtype());
}

Value convolve_in_library(const Framing& framing, const Value& first, const Value& second, int64_t size) {
  const Convolution& inner = framing.inner;
  const int64_t filter_size = inner.windows[0].taps * inner.windows[1].taps * inner.weights_in_tap();
  const Dims filter{filter_size / inner.out_channels, inner.out_channels};
  if (inner.pass == Pass::kFilterGradient) {
    const Value gradient = product(Opcode::kConvolution, inner, framing.framed(first), second, size);
    return transpose(reshape(gradient, {filter[1], filter[0]}), {1, 0});
  }
  const Value weights = transpose(reshape(second, filter), {1, 0});
  if (inner.pass == Pass::kForward) return product(Opcode::kConvolution, inner, framing.framed(first), weights, size);
  return framing.unframed(product(Opcode::kConvolution, inner, first, weights, element_count(framing.input())));
}

bool has_unit_strides(const Convolution& convolution) {
  return convolution.windows[0].stride == 1 && convolution.windows[1].stride == 1;
}

bool suits_loops(const Convolution& convolution, int64_t largest_looped, DType dtype) {
  const auto& [height, width] = convolution.windows;
  return (convolution.pass != Pass::kInputGradient || has_unit_strides(convolution)) &&
         suits_loops(1.0 * convolution.batch * height.output * height.taps * width.output * width.taps *
                         convolution.weights_in_tap(),
                     largest_looped * kLossOfConvolutions, dtype);
}

// An input gradient at stride 1 is the forward pass of this convolution, with the filter turned round.
std::pair<Convolution, Value> turned_round(Convolution convolution, const Value& filter) {
  const int64_t taps = convolution.windows[0].taps * convolution.windows[1].taps;
  const int64_t in = convolution.in_channels;
  const int64_t fan = convolution.is_depthwise ? 1 : convolution.out_channels;
  convolution.pass = Pass::kForward;
  std::swap(convolution.in_channels, convolution.out_channels);
  for (Window& window : convolution.windows) {
    std::swap(window.input, window.output);
    window.padding = (window.taps - 1) * window.dilation - window.padding;
  }
  return {convolution, stored(read(filter, {{taps, fan, in}, {-in * fan, 1, fan}, (taps - 1) * in * fan}))};
}

// Each pass is a sum over some of the loops [batch, height, width, taps, taps, in_channels, out_channels].
Value convolve_in_loops(const Convolution& convolution, const Value& first, const Value& second) {
  if (convolution.pass == Pass::kInputGradient && has_unit_strides(convolution)) {
    const auto [forward, filter] = turned_round(convolution, second);
    return convolve_in_loops(forward, first, filter);
  }
  const Framing framing(convolution, false);
  const auto& [pass, batch, in, out, windows, is_depthwise] = framing.inner;
  const auto& [height, width] = windows;
  const int64_t fan = is_depthwise ? 1 : out;
  const Dims loops{batch, height.output, width.output, height.taps, width.taps, in, fan};
  const int64_t row = width.input * in;
  const Layout input{
      loops,
      {height.input * row, height.stride * row, width.stride * in, height.dilation * row, width.dilation * in, 1, 0}};
  const Layout filter{loops, {0, 0, 0, width.taps * in * fan, in * fan, fan, 1}};
  const Layout output{loops,
                      {height.output * width.output * out, width.output * out, out, 0, 0, is_depthwise ? 1 : 0, 1}};
  if (pass == Pass::kInputGradient) {
    const Value patches = sum_of_products(read(first, output), read(second, filter), {6});
    const Value zeros = full(first.builder(), patches.dtype(), framing.input(), 0);
    return cast(framing.unframed(write(Fn::kAdd, zeros, patches, {patches.dims(), input.strides})), first.dtype());
  }
  const bool is_forward = pass == Pass::kForward;
  const Dims summed = is_forward ? (is_depthwise ? Dims{3, 4} : Dims{3, 4, 5}) : Dims{0, 1, 2};
  return cast(sum_of_products(read(framing.framed(first), input), read(second, is_forward ? filter : output), summed),
              first.dtype());
}

// For each instruction, the dtype that all its uses cast it to, or else its own.
std::vector<DType> wanted_dtypes(const Program& program) {
  std::vector<DType> wanted(program.size());
  const auto want = [&](Id id, DType dtype) {
    wanted[id] = wanted[id] == DType::kInvalid || wanted[id] == dtype ? dtype : program[id].dtype;
  };
  for (const Instruction& instruction : program.instructions) {
    const bool casts = instruction.opcode == Opcode::kMap && instruction.fn == Fn::kCast;
    for (const Id operand : instruction.operands) want(operand, casts ? instruction.dtype : program[operand].dtype);
  }
  for (const Id output : program.outputs) want(output, program[output].dtype);
  for (const Program::Update& update : program.updates) want(update.value, program[update.value].dtype);
  return wanted;
}

}  // namespace

Program use_library_forms(const Program& program, int64_t largest_looped,
                          absl::FunctionRef<bool(const Convolution&, DType)> has_library) {
  if (std::ranges::none_of(program.instructions, is_product)) return program;
  const std::vector<DType> wanted = wanted_dtypes(program);
  const auto is_cast = [&](Id id) { return program[id].opcode == Opcode::kMap && program[id].fn == Fn::kCast; };
  const auto is_narrow = [&](Id id) {
    return is_product(program[id]) && kHalfTypes.contains(wanted[id]) &&
           std::ranges::all_of(program[id].operands, [&](Id operand) {
             return is_cast(operand) && program[program[operand].operands[0]].dtype == wanted[id];
           });
  };
  return Rewriter::rewrite(program, [&](const Rewriter& now, Id id) {
    const Instruction& old = program[id];
    if (!is_product(old)) return Value();
    // The casts that use a narrow product find that it has their dtype already.
    const auto operand = [&](int i) {
      return now[is_narrow(id) ? program[old.operands[i]].operands[0] : old.operands[i]];
    };
    if (const auto* dot = std::get_if<Dot>(&old.detail)) return multiply(*dot, operand(0), operand(1), largest_looped);
    const auto& convolution = std::get<Convolution>(old.detail);
    const Framing framing(convolution, true);
    return !suits_loops(convolution, largest_looped, operand(0).dtype()) &&
                   has_library(framing.inner, operand(0).dtype())
               ? convolve_in_library(framing, operand(0), operand(1), old.size)
               : convolve_in_loops(convolution, operand(0), operand(1));
  });
}

}  // namespace tensormill::ir
