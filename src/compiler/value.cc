// The functions of value.h that each add one kind of instruction.
#include "compiler/value.h"

#include <algorithm>
#include <array>
#include <initializer_list>

#include "compiler/builder.h"

namespace tensormill::ir {
namespace {

bool is_half(const Value& x) { return kHalfTypes.contains(x.dtype()); }

Value emit(Builder& builder, Instruction instruction, const Dims& dims) {
  instruction.size = element_count(dims);
  return {builder, builder.add(std::move(instruction)), dims};
}

Value emit_map(Fn fn, DType dtype, std::initializer_list<Value> operands) {
  Shape shape = Shape::scalar();
  for (const Value& operand : operands) shape = broadcast(shape, operand.dims());
  Instruction instruction{.opcode = Opcode::kMap, .dtype = dtype, .fn = fn};
  for (const Value& operand : operands) instruction.operands.push_back(broadcast_to(operand, shape.dims()).id());
  return emit(operands.begin()->builder(), std::move(instruction), shape.dims());
}

Value as_value(Builder& builder, DType dtype, const Operand& operand) {
  if (operand.value) return operand.value;
  if (!operand.is_integer || !kIntegerTypes.contains(dtype)) {
    return constant(builder, Tensor::filled(dtype, {}, operand.real));
  }
  const Tensor integer = Tensor::scalar(operand.integer);
  return constant(builder, apply(Fn::kCast, dtype, {&integer, 1}).reshaped({}));
}

// Two operands, of which one at least is a Value, as Values of one dtype.
std::array<Value, 2> as_values(const Operand& x, const Operand& y) {
  const Value& like = x.value ? x.value : y.value;
  if (!like) throw internal_error("Neither operand has a dtype");
  std::array values{as_value(like.builder(), like.dtype(), x), as_value(like.builder(), like.dtype(), y)};
  if (values[0].dtype() != values[1].dtype()) {
    throw internal_error("Operands differ: {} and {}", to_string(values[0].dtype()), to_string(values[1].dtype()));
  }
  return values;
}

// The last line of defence for memory, should a shape rule let something through.
void require_within(const Layout& layout, const Value& array, const Value& offsets) {
  if (offsets && offsets.dtype() != DType::kInt64) throw internal_error("Offsets must be int64");
  if (layout.size() == 0) return;
  if (array.size() == 0 || (!offsets && (layout.lowest() < 0 || layout.highest() >= array.size()))) {
    throw internal_error("Positions {} leave an array of {} elements", to_string(layout), array.size());
  }
}

void require_size(const Value& operand, const Dims& dims) {
  if (operand.size() != element_count(dims)) {
    throw internal_error("An operand of shape {} is taken as {}", tensormill::to_string(operand.dims()),
                         tensormill::to_string(dims));
  }
}

// If `x` is a view that swaps the last two axes of stored matrices, giving `rows` by `columns`, those matrices.
Value untransposed(const Value& x, int64_t batch, int64_t rows, int64_t columns) {
  const Instruction& view = x.builder()[x.id()];
  if (view.opcode != Opcode::kRead || !view.is_view() || x.builder()[view.operands[0]].size != x.size()) return {};
  const Layout swapped{{batch, rows, columns}, {rows * columns, 1, rows}};
  return view.layout() == swapped.collapsed() ? Value(x.builder(), view.operands[0], {x.size()}) : Value();
}

bool is_pointwise(const Window& window) {
  return window.taps == 1 && window.stride == 1 && window.padding == 0 && window.input == window.output;
}

// A window that covers the innermost axis exactly lies in memory as more channels do, in the input and the filter.
// Text models convolve [words, embedding, 1] like that, and one channel would leave the vectors all but empty.
Convolution with_covered_axes_as_channels(Convolution convolution) {
  for (const int axis : {1, 0}) {
    Window& window = convolution.windows[axis];
    if (window.taps != window.input || window.output != 1 || window.padding != 0 || window.dilation != 1) break;
    convolution.in_channels *= std::exchange(window, {}).taps;
  }
  return convolution;
}

Dot pointwise_as_dot(const Convolution& convolution) {
  const int64_t pixels = convolution.batch * convolution.windows[0].input * convolution.windows[1].input;
  const int64_t in = convolution.in_channels;
  const int64_t out = convolution.out_channels;
  if (convolution.pass == Convolution::Pass::kForward) return {.m = pixels, .n = out, .k = in};
  if (convolution.pass == Convolution::Pass::kInputGradient) {
    return {.m = pixels, .n = in, .k = out, .transpose_b = true};
  }
  return {.m = in, .n = out, .k = pixels, .transpose_a = true};
}

// The element of flat x at an int64 place. A view is not stored for the sake of one element.
Value element_at(const Value& x, const Value& place) {
  Builder& builder = x.builder();
  const Instruction view = builder[x.id()];
  if (!view.is_view()) return read(x, {}, place);
  const Layout& layout = view.layout();
  Value position = full_like(place, layout.base);
  Value rest = place;
  for (int axis = layout.rank() - 1; axis > 0; --axis) {
    position = position + rest % layout.extents[axis] * layout.strides[axis];
    rest = rest / layout.extents[axis];
  }
  if (layout.rank() > 0) position = position + rest * layout.strides[0];
  if (view.opcode == Opcode::kIota) return position;
  return element_at({builder, view.operands[0], {builder[view.operands[0]].size}}, position);
}

}  // namespace

DType Value::dtype() const { return (*builder_)[id_].dtype; }

Value constant(Builder& builder, const Tensor& tensor) {
  return emit(builder,
              {.opcode = Opcode::kConstant, .dtype = tensor.dtype(), .detail = tensor.reshaped({tensor.size()})},
              tensor.dims());
}

Value full(Builder& builder, DType dtype, const Dims& dims, const Operand& number) {
  return broadcast_to(as_value(builder, dtype, number), dims);
}

Value full_like(const Value& like, const Operand& number) {
  return full(like.builder(), like.dtype(), like.dims(), number);
}

Value undefined(Builder& builder, DType dtype, const Dims& dims) {
  return emit(builder, {.opcode = Opcode::kUndefined, .dtype = dtype}, dims);
}

Value iota(Builder& builder, const Layout& layout) {
  return emit(builder, {.opcode = Opcode::kIota, .dtype = DType::kInt64, .detail = layout.collapsed()}, layout.extents);
}

Value map(Fn fn, const Value& x) {
  if (fn == Fn::kCopy) return x;
  return is_half(x) ? cast(map(fn, widen(x)), x.dtype()) : emit_map(fn, x.dtype(), {x});
}

Value map(Fn fn, const Operand& x, const Operand& y) {
  const auto [a, b] = as_values(x, y);
  if (fn == Fn::kEqual || fn == Fn::kNotEqual || fn == Fn::kLess || fn == Fn::kLessEqual) {
    return emit_map(fn, DType::kBool, {widen(a), widen(b)});
  }
  return is_half(a) ? cast(map(fn, widen(a), widen(b)), a.dtype()) : emit_map(fn, a.dtype(), {a, b});
}

Value cast(const Value& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  const bool needs_float32 = is_half(x) ? dtype != DType::kFloat32 : kHalfTypes.contains(dtype);
  return emit_map(Fn::kCast, dtype, {needs_float32 ? cast(x, DType::kFloat32) : x});
}

Value bitcast(const Value& x, DType dtype) {
  if (size_of(x.dtype()) != size_of(dtype)) throw internal_error("A bitcast cannot change the size of an element");
  return emit_map(Fn::kBitcast, dtype, {x});
}

Value widen(const Value& x) { return is_half(x) ? cast(x, DType::kFloat32) : x; }

Value select(const Value& condition, const Operand& x, const Operand& y) {
  const auto [a, b] = as_values(x, y);
  return emit_map(Fn::kSelect, a.dtype(), {condition, a, b});
}

Value read(const Value& x, const Layout& layout, const Value& offsets) {
  require_within(layout, x, offsets);
  Instruction instruction{
      .opcode = Opcode::kRead, .dtype = x.dtype(), .operands = {x.id()}, .detail = layout.collapsed()};
  if (offsets) instruction.operands.push_back(broadcast_to(offsets, layout.extents).id());
  return emit(x.builder(), std::move(instruction), layout.extents);
}

Value write(Fn fn, const Value& base, const Value& x, const Layout& layout, const Value& offsets) {
  as_values(base, x);
  if (fn != Fn::kCopy && is_half(x)) return cast(write(fn, widen(base), widen(x), layout, offsets), x.dtype());
  require_within(layout, base, offsets);
  Instruction instruction{.opcode = Opcode::kWrite,
                          .dtype = x.dtype(),
                          .fn = fn,
                          .operands = {base.id(), broadcast_to(x, layout.extents).id()},
                          .detail = layout.collapsed()};
  if (offsets) instruction.operands.push_back(broadcast_to(offsets, layout.extents).id());
  return emit(x.builder(), std::move(instruction), base.dims());
}

Value dot(const Value& a, const Value& b, const Dot& geometry) {
  const auto [batch, m, n, k, transpose_a, transpose_b] = geometry;
  require_size(a, {batch, m, k});
  require_size(b, {batch, k, n});
  const Dims dims{batch, m, n};
  if (const Value stored = untransposed(a, batch, transpose_a ? k : m, transpose_a ? m : k)) {
    return dot(stored, b, {batch, m, n, k, !transpose_a, transpose_b});
  }
  if (const Value stored = untransposed(b, batch, transpose_b ? n : k, transpose_b ? k : n)) {
    return dot(a, stored, {batch, m, n, k, transpose_a, !transpose_b});
  }
  if (is_half(a)) return cast(dot(widen(a), widen(b), geometry), a.dtype());
  if (k == 0) return full(a.builder(), a.dtype(), dims, 0);
  if (!kFloatTypes.contains(a.dtype())) {
    const Dims extents{batch, m, k, n};
    const Value left = read(a, {extents, {m * k, transpose_a ? 1 : k, transpose_a ? m : 1, 0}});
    const Value right = read(b, {extents, {k * n, 0, transpose_b ? 1 : n, transpose_b ? k : 1}});
    return sum(left * right, {2});
  }
  return emit(a.builder(),
              {.opcode = Opcode::kDot, .dtype = a.dtype(), .operands = {a.id(), b.id()}, .detail = geometry}, dims);
}

Value convolve(const Value& first, const Value& second, const Convolution& geometry) {
  const DType dtype = first.dtype();
  if (is_half(first)) return cast(convolve(widen(first), widen(second), geometry), dtype);
  if (kIntegerTypes.contains(dtype)) {
    return cast(convolve(cast(first, DType::kFloat64), cast(second, DType::kFloat64), geometry), dtype);
  }
  if (!kFloatTypes.contains(dtype)) throw unimplemented("There is no convolution of {}", to_string(dtype));

  const auto& [height, width] = geometry.windows;
  const Dims input{geometry.batch, height.input, width.input, geometry.in_channels};
  const Dims filter{height.taps, width.taps, geometry.in_channels, geometry.is_depthwise ? 1 : geometry.out_channels};
  const Dims output{geometry.batch, height.output, width.output, geometry.out_channels};
  const bool gives_input = geometry.pass == Convolution::Pass::kInputGradient;
  const bool gives_filter = geometry.pass == Convolution::Pass::kFilterGradient;
  require_size(first, gives_input ? output : input);
  require_size(second, gives_filter ? output : filter);
  const Dims& dims = gives_input ? input : (gives_filter ? filter : output);
  if (first.size() == 0 || second.size() == 0) return full(first.builder(), dtype, dims, 0);
  const Convolution simpler = geometry.is_depthwise ? geometry : with_covered_axes_as_channels(geometry);
  if (!geometry.is_depthwise && std::ranges::all_of(simpler.windows, is_pointwise))
    return reshape(dot(first, second, pointwise_as_dot(simpler)), dims);
  return emit(
      first.builder(),
      {.opcode = Opcode::kConvolution, .dtype = dtype, .operands = {first.id(), second.id()}, .detail = simpler}, dims);
}

void check(const Value& ok, std::string message, const std::vector<Value>& witnesses, Code code) {
  const int64_t count = ok.size();
  if (count == 0) return;
  Builder& builder = ok.builder();
  const Value flat = reshape(ok, {count});
  // AVX2 has no minimum of int64.
  const Value places = cast(iota(builder, flat.dims(), 0), count <= INT32_MAX ? DType::kInt32 : DType::kInt64);
  const Value first = reduce(Fn::kMin, select(flat, count, places), {0});
  const Value failed = first < count;
  const bool is_decided = builder[failed.id()].opcode == Opcode::kConstant;
  if (is_decided && !*builder.evaluate(failed).data<bool>()) return;

  Instruction instruction{.opcode = Opcode::kCheck,
                          .dtype = DType::kBool,
                          .operands = {failed.id()},
                          .detail = Complaint{code, std::move(message)}};
  const Value place = cast(minimum(first, count - 1), DType::kInt64);
  for (const Value& witness : witnesses) {
    instruction.operands.push_back(element_at(broadcast_to(witness, ok.dims()), place).id());
  }
  builder.add(std::move(instruction));
}

}  // namespace tensormill::ir
