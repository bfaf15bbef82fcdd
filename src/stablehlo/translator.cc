#include "stablehlo/translator.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace tensormill::stablehlo {
namespace {

using ir::Fn;
using ir::Id;
using ir::Instruction;
using ir::Layout;
using ir::Opcode;

// Pooling unrolls no larger window.
constexpr size_t kMostUnrolledTaps = 16;

bool is_map(const Instruction& instruction, Fn fn) {
  return instruction.opcode == Opcode::kMap && instruction.fn == fn;
}
bool is_affine(const Instruction& instruction, Opcode opcode) {
  return instruction.opcode == opcode && instruction.offsets() == ir::kNoId;
}

// The axis along which the boxes follow one another and fill their array, or -1.
int joining_axis(const std::vector<Box>& boxes) {
  const Dims& dims = boxes.front().dims;
  const size_t axis = std::ranges::mismatch(boxes.front().extents, dims).in2 - dims.begin();
  if (axis == dims.size()) return -1;
  Dims begin(dims.size(), 0);
  for (const Box& box : boxes) {
    Dims extents = dims;
    extents[axis] = box.extents[axis];
    if (box.begin != begin || box.extents != extents || box.steps[axis] != 1) return -1;
    begin[axis] += extents[axis];
  }
  return begin[axis] == dims[axis] ? static_cast<int>(axis) : -1;
}

}  // namespace

ir::Value Translator::input(const Array& array) {
  ir::Value value = builder_.input(array.dtype(), array.dims());
  (*this)(value);
  known_[value.id()] = {array};
  return value;
}

Array Translator::operator()(const ir::Value& value) {
  goal_ = value.dims();
  while (std::ssize(known_) <= value.id()) {
    const Instruction& instruction = builder_[static_cast<Id>(known_.size())];
    const Array result = translate(instruction);
    known_.push_back({result, filler_of(instruction, result), divisor_of(instruction)});
  }
  Array& result = known_[value.id()].array;
  return result ? result = array(value.id(), value.dims()) : result;
}

Array Translator::array(Id id, const Dims& dims) const {
  const Array& own = known_[id].array;
  return reshape(builder_[id].is_view() && own.dims() != dims ? translate_view(builder_[id], dims) : own, dims);
}

Dims Translator::dims_for(int64_t size) const { return element_count(goal_) == size ? goal_ : Dims{size}; }

Offsets Translator::offsets_of(const Instruction& access) const {
  const Known& whole = known_[access.offsets()];
  const Instruction& offsets = builder_[access.offsets()];
  if (is_affine(offsets, Opcode::kRead)) return {known_[offsets.operands[0]].array, offsets.layout(), whole.divisor};
  return {whole.array, Layout::dense({offsets.size}).collapsed(), whole.divisor};
}

Array Translator::filler_of(const Instruction& instruction, const Array& result) const {
  if (instruction.opcode == Opcode::kUndefined) return constant(module_, Tensor::filled(instruction.dtype, {}, 0));
  if (instruction.size == 1 && result) return reshape(result, {});
  if (instruction.opcode == Opcode::kRead) return known_[instruction.operands[0]].filler;
  if (instruction.opcode != Opcode::kWrite || instruction.fn != Fn::kCopy) return {};
  // A large array's borders are filled one by one.
  const Array& filler = known_[instruction.operands[1]].filler;
  const Id base = instruction.operands[0];
  const bool agree = builder_[base].opcode == Opcode::kUndefined || known_[base].filler.operation == filler.operation;
  return agree && filler && filler.operation->constant ? filler : Array();
}

int64_t Translator::divisor_of(const Instruction& instruction) const {
  if (instruction.dtype != DType::kInt64) return 1;
  const auto of_operand = [&](size_t i) { return known_[instruction.operands[i]].divisor; };
  const auto common = [](int64_t a, int64_t b) { return b == INT64_MIN ? 1 : std::gcd(a, b); };
  if (instruction.opcode == Opcode::kConstant) {
    const auto elements = instruction.constant().elements<int64_t>();
    return std::accumulate(elements.begin(), elements.end(), int64_t{0}, common);
  }
  if (instruction.opcode == Opcode::kRead) return of_operand(0);
  if (is_map(instruction, Fn::kAdd)) return common(of_operand(0), of_operand(1));
  return is_map(instruction, Fn::kMul) ? of_operand(1) : 1;  // An offset is an index times a stride.
}

Array Translator::translate(const Instruction& instruction) const {
  const auto operand = [&](size_t i) { return known_[instruction.operands[i]].array; };
  const Dims dims = dims_for(instruction.size);
  switch (instruction.opcode) {
    case Opcode::kInput:
    case Opcode::kCheck: return {};
    case Opcode::kConstant: return constant(module_, instruction.constant().reshaped(dims));
    case Opcode::kUndefined: return broadcast(filler_of(instruction, {}), dims, {});
    case Opcode::kMap: return translate_map(instruction);
    case Opcode::kDot: return dot(operand(0), operand(1), std::get<ir::Dot>(instruction.detail));
    case Opcode::kConvolution: return convolve(operand(0), operand(1), std::get<ir::Convolution>(instruction.detail));
    case Opcode::kIota:
    case Opcode::kRead:
      return instruction.is_view() ? translate_view(instruction, dims)
                                   : gather(operand(0), instruction.layout(), offsets_of(instruction));
    case Opcode::kWrite: break;
  }
  if (instruction.offsets() != ir::kNoId) {
    return scatter(instruction.fn, operand(0), operand(1), instruction.layout(), offsets_of(instruction),
                   instruction.is_injective);
  }
  if (const Array joined = as_concatenation(instruction)) return joined;
  const Id base = instruction.operands[0];
  const Array& filler = known_[base].filler;
  return translate_write(instruction, instruction.operands[1], filler ? array(base, dims) : operand(0), filler);
}

Array Translator::translate_view(const Instruction& view, const Dims& dims) const {
  const Layout layout = split_like(view.layout(), dims);
  return view.opcode == Opcode::kIota ? iota(module_, layout) : read(known_[view.operands[0]].array, layout);
}

Array Translator::translate_map(const Instruction& instruction) const {
  if (const Array sum = as_float32_sum(instruction)) return sum;
  if (const Array windows = as_unrolled_windows(instruction)) return windows;
  const auto& ids = instruction.operands;
  const auto* const stored = std::ranges::find_if(ids, [&](Id id) { return !builder_[id].is_view(); });
  const Dims dims = known_[stored != ids.end() ? *stored : ids.front()].array.dims();
  std::vector<Array> operands;
  for (const Id id : ids) operands.push_back(array(id, element_count(dims) == element_count(goal_) ? goal_ : dims));
  return map(instruction.fn, instruction.dtype, operands);
}

Array Translator::translate_write(const Instruction& instruction, Id terms, const Array& base,
                                  const Array& filler) const {
  if (const Array windows = as_windows(instruction, terms, base, filler)) return windows;
  return write(instruction.fn, base, filler, known_[terms].array, instruction.layout());
}

// The IR keeps a float32 sum or mean in float64, which accelerators lack. Their sums are trees, and accurate without.
Array Translator::as_float32_sum(const Instruction& cast) const {
  if (!is_map(cast, Fn::kCast) || cast.dtype != DType::kFloat32) return {};
  const Instruction& wide = builder_[cast.operands[0]];
  const bool is_mean = is_map(wide, Fn::kDiv) && known_[wide.operands[1]].filler;
  const Instruction& sum = is_mean ? builder_[wide.operands[0]] : wide;
  if (!is_affine(sum, Opcode::kWrite) || sum.fn != Fn::kAdd || sum.dtype != DType::kFloat64) return {};
  const Instruction& terms = builder_[sum.operands[1]];
  const Array& start = known_[sum.operands[0]].filler;
  if (sum.origin != cast.origin || !is_map(terms, Fn::kCast) || builder_[terms.operands[0]].dtype != cast.dtype ||
      !start || !start.operation->constant || start.operation->constant.number() != 0) {
    return {};
  }
  const Array zero = constant(module_, Tensor::scalar(0.0F));
  const Array total = translate_write(sum, terms.operands[0], broadcast(zero, dims_for(sum.size), {}), zero);
  if (!is_mean) return total;
  const Array& count = known_[wide.operands[1]].filler;
  if (!count.operation->constant) return {};
  const Tensor narrow = Tensor::filled(cast.dtype, {}, count.operation->constant.number());
  return map(Fn::kDiv, total, broadcast(constant(module_, narrow), total.dims(), {}));
}

// A chain of maps over views of one array that differ only in where they start, one for each tap of a window.
Array Translator::as_unrolled_windows(const Instruction& last) const {
  if (last.fn != Fn::kMax && last.fn != Fn::kAdd) return {};
  std::vector<const Instruction*> views;
  const Instruction* link = &last;
  for (; is_map(*link, last.fn) && views.size() < kMostUnrolledTaps; link = &builder_[link->operands[0]]) {
    views.push_back(&builder_[link->operands[1]]);
  }
  views.push_back(link);
  const Instruction& first = *link;
  if (!is_affine(first, Opcode::kRead) || !kRealTypes.contains(first.dtype)) return {};
  const Array& x = known_[first.operands[0]].array;
  const std::optional<Box> starts = box_in(x.dims(), first.layout());
  if (!starts) return {};

  Box taps{x.dims(), {}, Dims(x.dims().size(), 1), Dims(x.dims().size(), 1)};
  std::set<int64_t> bases;
  for (const Instruction* view : views) {
    if (!is_affine(*view, Opcode::kRead) || view->operands != first.operands) return {};
    const std::optional<Box> box = box_in(x.dims(), view->layout());
    if (!box || box->extents != starts->extents || box->steps != starts->steps) return {};
    for (size_t axis = 0; axis < x.dims().size(); ++axis) {
      if (box->begin[axis] < starts->begin[axis]) return {};
      taps.extents[axis] = std::max(taps.extents[axis], box->begin[axis] - starts->begin[axis] + 1);
    }
    bases.insert(view->layout().base);
  }
  if (bases.size() != views.size() || element_count(taps.extents) != std::ssize(views)) return {};
  return reduce_windows(last.fn, x, *starts, taps);
}

// A reduction of a view, in which a kept axis and a reduced one move along the same axis of the source.
Array Translator::as_windows(const Instruction& reduction, Id terms, const Array& base, const Array& filler) const {
  const Instruction& view = builder_[terms];
  if (reduction.fn == Fn::kCopy || !is_affine(view, Opcode::kRead)) return {};
  const Layout from = split_like(view.layout(), reduction.layout().extents);
  const Layout to = split_like(reduction.layout(), from.extents);
  if (from.extents != to.extents) return {};
  Layout starts{.base = from.base};
  Layout taps;
  Layout places{.base = to.base};
  const auto add_axis = [](Layout& part, const Layout& whole, int axis) {
    part.extents.push_back(whole.extents[axis]);
    part.strides.push_back(whole.strides[axis]);
  };
  for (int axis = 0; axis < to.rank(); ++axis) {
    add_axis(to.strides[axis] == 0 ? taps : starts, from, axis);
    if (to.strides[axis] != 0) add_axis(places, to, axis);
  }
  const Array& x = known_[view.operands[0]].array;
  const std::optional<Box> outer = box_in(x.dims(), starts);
  const std::optional<Box> inner = box_in(x.dims(), taps);
  bool slides = false;
  for (size_t axis = 0; outer && inner && axis < x.dims().size(); ++axis) {
    slides |= outer->extents[axis] > 1 && inner->extents[axis] > 1;
  }
  const Array windows = slides ? reduce_windows(reduction.fn, x, *outer, *inner) : Array();
  return windows ? write(reduction.fn, base, filler, windows, places) : windows;
}

// Writes that fill an undefined array in order.
Array Translator::as_concatenation(const Instruction& last) const {
  if (last.layout().highest() != last.size - 1) return {};
  std::vector<const Instruction*> writes;
  const Instruction* link = &last;
  for (; is_affine(*link, Opcode::kWrite) && link->fn == Fn::kCopy; link = &builder_[link->operands[0]]) {
    writes.push_back(link);
  }
  if (link->opcode != Opcode::kUndefined) return {};
  std::ranges::reverse(writes);
  for (const Dims& dims : {dims_for(last.size), dims_around(last.size, last.layout())}) {
    std::vector<Box> boxes;
    for (const Instruction* write : writes) {
      if (const std::optional<Box> box = box_in(dims, write->layout())) boxes.push_back(*box);
    }
    const int axis = boxes.size() == writes.size() ? joining_axis(boxes) : -1;
    if (axis < 0) continue;
    std::vector<Array> parts;
    for (size_t i = 0; i < writes.size(); ++i) parts.push_back(array(writes[i]->operands[1], boxes[i].extents));
    return concatenate(parts, axis);
  }
  return {};
}

}  // namespace tensormill::stablehlo
