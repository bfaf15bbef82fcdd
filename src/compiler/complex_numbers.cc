#include "compiler/complex_numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "compiler/builder.h"

namespace tensormill::ir {
namespace {

using Parts = std::array<Value, 2>;

bool is_complex(DType dtype) { return kComplexTypes.contains(dtype); }

DType part_type(DType dtype) { return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64; }

// Where the real (0) or imaginary (1) parts of `count` numbers lie.
Layout places_of(int part, int64_t count) { return Layout{{count}, {2}, part}.collapsed(); }

Value part_of(const Value& pairs, int part) { return read(pairs, places_of(part, pairs.size() / 2)); }

Value interleave(const Parts& parts) {
  const int64_t count = parts[0].size();
  Value pairs = undefined(parts[0].builder(), parts[0].dtype(), {2 * count});
  for (const int part : {0, 1}) {
    const Layout places = places_of(part, count);
    pairs = write(Fn::kCopy, pairs, reshape(parts[part], places.extents), places);
  }
  return pairs;
}

// From complex numbers to pairs of reals, or back. No other map changes the number of elements.
Value reinterpret(const Value& x, DType dtype, const Dims& dims) {
  const Instruction bitcast{
      .opcode = Opcode::kMap, .dtype = dtype, .fn = Fn::kBitcast, .size = element_count(dims), .operands = {x.id()}};
  return {x.builder(), x.builder().add(bitcast), dims};
}

// Smith's method, which squares neither part of the divisor.
Parts divide(const Parts& x, const Parts& y) {
  const auto& [a, b] = x;
  const auto& [c, d] = y;
  const Value is_flat = abs(c) >= abs(d);
  const Value major = select(is_flat, c, d);
  const Value minor = select(is_flat, d, c);
  const Value ratio = select(equal(minor, 0), minor, minor / major);
  const Value scale = major + minor * ratio;
  return {select(is_flat, a + b * ratio, a * ratio + b) / scale, select(is_flat, b - a * ratio, b * ratio - a) / scale};
}

class Splitter {
 public:
  explicit Splitter(const Program& old) : old_(old), whole_(old.size()), parts_(old.size()) {}

  std::optional<Program> run() && {
    for (size_t i = 0; i < old_.inputs.size(); ++i) {
      const Instruction& input = old_[old_.inputs[i]];
      const bool is_split = is_complex(input.dtype);
      whole_[old_.inputs[i]] = builder_.input(is_split ? part_type(input.dtype) : input.dtype,
                                              {input.size * (is_split ? 2 : 1)}, old_.revisions[i]);
    }
    for (Id id = 0; id < old_.size(); ++id) {
      builder_.set_origin(old_[id].origin);
      if (!rewrite(id)) return std::nullopt;
    }
    std::vector<Value> outputs;
    std::vector<Builder::Update> updates;
    for (const Id output : old_.outputs) outputs.push_back(whole(output));
    for (const auto& [input, value] : old_.updates) updates.push_back({whole(input), whole(value)});
    Program program = std::move(builder_).finish(outputs, updates);
    program.host_outputs = old_.host_outputs;
    return program;
  }

 private:
  // A real value, or a complex one as it lies in memory.
  const Value& whole(Id id) {
    if (!whole_[id]) {
      builder_.set_origin(old_[id].origin);
      whole_[id] = interleave(parts_[id]);
    }
    return whole_[id];
  }

  Parts parts(Id id) {
    if (!parts_[id][0]) parts_[id] = {part_of(whole_[id], 0), part_of(whole_[id], 1)};
    return {reshape(parts_[id][0], {parts_[id][0].size()}), reshape(parts_[id][1], {parts_[id][1].size()})};
  }

  bool rewrite(Id id) {
    const Instruction& old = old_[id];
    if (old.opcode == Opcode::kInput) return true;
    if (!is_complex(old.dtype) &&
        std::ranges::none_of(old.operands, [&](Id operand) { return is_complex(old_[operand].dtype); })) {
      whole_[id] = real_instruction(old);
      return true;
    }
    const DType dtype = part_type(old.dtype);
    switch (old.opcode) {
      case Opcode::kMap: return is_complex(old.dtype) ? map_to_complex(id) : map_to_real(id);
      case Opcode::kConstant: {
        const Tensor pairs(dtype, {2 * old.size});
        if (old.size > 0) std::memcpy(pairs.data(), old.constant().data(), pairs.bytes());
        whole_[id] = constant(builder_, pairs);
        return true;
      }
      case Opcode::kUndefined: whole_[id] = undefined(builder_, dtype, {2 * old.size}); return true;
      case Opcode::kRead:
      case Opcode::kWrite: return move(id);
      default: return false;
    }
  }

  Value real_instruction(Instruction instruction) {
    // A view of one part need not wait for both to be stored.
    const Id source = instruction.opcode == Opcode::kRead && instruction.is_view() ? instruction.operands[0] : kNoId;
    if (source != kNoId && parts_[source][0] &&
        std::ranges::all_of(instruction.layout().strides, [](int64_t stride) { return stride % 2 == 0; })) {
      Layout layout = instruction.layout();
      for (int64_t& stride : layout.strides) stride /= 2;
      const int64_t part = std::exchange(layout.base, layout.base / 2) % 2;
      return reshape(read(parts_[source][part], layout), {instruction.size});
    }
    for (Id& operand : instruction.operands) operand = whole(operand).id();
    const int64_t size = instruction.size;
    return {builder_, builder_.add(std::move(instruction)), {size}};
  }

  // A read or write of memory that holds pairs takes each part where it lies. Otherwise the parts move apart.
  bool move(Id id) {
    const Instruction& old = old_[id];
    if (old.fn != Fn::kCopy && old.fn != Fn::kAdd) return false;
    const Id array = old.operands[0];
    const int64_t scale = whole_[array] ? 2 : 1;
    const Dims& extents = old.layout().extents;
    const Value offsets = old.offsets() == kNoId ? Value() : reshape(whole(old.offsets()), extents) * scale;
    Value pairs = whole_[array];
    for (const int part : {0, 1}) {
      Layout layout = old.layout();
      for (int64_t& stride : layout.strides) stride *= scale;
      if (pairs) layout.base = 2 * layout.base + part;
      const Value from = pairs ? pairs : parts_[array][part];
      if (old.opcode == Opcode::kRead) {
        parts_[id][part] = read(from, layout, offsets);
      } else {
        (pairs ? pairs : parts_[id][part]) =
            write(old.fn, from, reshape(parts(old.operands[1])[part], extents), layout, offsets);
      }
    }
    if (old.opcode == Opcode::kWrite) whole_[id] = pairs;
    return true;
  }

  bool map_to_real(Id id) {
    const Instruction& map = old_[id];
    const Parts x = parts(map.operands.front());
    const Parts y = parts(map.operands.back());
    switch (map.fn) {
      case Fn::kBitcast:
        if (map.dtype != x[0].dtype()) return false;
        parts_[id] = x;
        whole_[id] = whole_[map.operands[0]];
        break;
      case Fn::kCast:
        whole_[id] = map.dtype == DType::kBool ? not_equal(x[0], 0) | not_equal(x[1], 0) : cast(x[0], map.dtype);
        break;
      case Fn::kEqual: whole_[id] = equal(x[0], y[0]) & equal(x[1], y[1]); break;
      case Fn::kNotEqual: whole_[id] = not_equal(x[0], y[0]) | not_equal(x[1], y[1]); break;
      default: return false;
    }
    return true;
  }

  bool map_to_complex(Id id) {
    const Instruction& map = old_[id];
    const DType dtype = part_type(map.dtype);
    const Id last = map.operands.back();
    Parts& result = parts_[id];
    if (!is_complex(old_[last].dtype)) {
      if (map.fn == Fn::kCast) {
        result = {cast(whole(last), dtype), full(builder_, dtype, {map.size}, 0)};
      } else if (old_[last].dtype != dtype) {
        return false;
      } else if (result = interleaved_parts(last); !result[0]) {
        whole_[id] = whole(last);
      }
      return true;
    }

    const auto [a, b] = parts(map.operands[map.fn == Fn::kSelect ? 1 : 0]);
    const auto [c, d] = parts(last);
    switch (map.fn) {
      case Fn::kCast: result = {cast(a, dtype), cast(b, dtype)}; break;
      case Fn::kNeg: result = {-a, -b}; break;
      case Fn::kAdd: result = {a + c, b + d}; break;
      case Fn::kSub: result = {a - c, b - d}; break;
      case Fn::kMul: result = {a * c - b * d, a * d + b * c}; break;
      case Fn::kDiv: result = divide({a, b}, {c, d}); break;
      case Fn::kExp: result = {exp(a) * cos(b), select(equal(b, 0), b, exp(a) * sin(b))}; break;
      case Fn::kLog: result = {log(hypot(a, b)), ir::map(Fn::kAtan2, b, a)}; break;
      case Fn::kSelect: {
        const Value condition = whole(map.operands[0]);
        result = {select(condition, a, c), select(condition, b, d)};
        break;
      }
      default: return false;
    }
    return true;
  }

  // The parts, if interleave() made this value.
  Parts interleaved_parts(Id id) {
    Parts result;
    for (const int part : {1, 0}) {
      const Instruction& write = old_[id];
      if (write.opcode != Opcode::kWrite || write.fn != Fn::kCopy || write.offsets() != kNoId ||
          write.layout() != places_of(part, write.size / 2)) {
        return {};
      }
      result[part] = whole(write.operands[1]);
      id = write.operands[0];
    }
    return result;
  }

  const Program& old_;
  Builder builder_;

  // For each old instruction. Complex numbers and the pairs that they are read as have one form at least.
  std::vector<Value> whole_;
  std::vector<Parts> parts_;
};

}  // namespace

Value real_part(const Value& z) { return cast(z, part_type(z.dtype())); }

Value imaginary_part(const Value& z) {
  return reshape(part_of(reinterpret(z, part_type(z.dtype()), {2 * z.size()}), 1), z.dims());
}

Value make_complex(const Value& real, const Value& imaginary) {
  const Dims dims = broadcast(real.dims(), imaginary.dims()).dims();
  const DType dtype = real.dtype() == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128;
  return reinterpret(interleave({broadcast_to(real, dims), broadcast_to(imaginary, dims)}), dtype, dims);
}

Value hypot(const Value& x, const Value& y) {
  const Value larger = maximum(abs(x), abs(y));
  const Value ratio = select(equal(larger, 0), 0, minimum(abs(x), abs(y)) / larger);
  return select(equal(abs(x), HUGE_VAL) | equal(abs(y), HUGE_VAL), HUGE_VAL, larger * sqrt(1 + ratio * ratio));
}

std::optional<Program> split_complex_numbers(const Program& program) {
  if (std::ranges::none_of(program.instructions, is_complex, &Instruction::dtype)) return std::nullopt;
  return Splitter(program).run();
}

}  // namespace tensormill::ir
