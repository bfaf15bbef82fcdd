#include "compiler/evaluator.h"

#include <algorithm>
#include <utility>

#include "base/dtype_dispatch.h"

namespace tensormill::ir {
namespace {

// Calls visit(i, position) for each element of a read or write, a row at a time.
template <typename Visit>
void for_each_position(const Instruction& access, std::span<const Tensor> operands, Visit visit) {
  Layout rows = access.layout();
  const int64_t length = rows.rank() > 0 ? std::exchange(rows.extents.back(), 1) : 1;
  const int64_t stride = rows.rank() > 0 ? rows.strides.back() : 0;
  const int64_t* const offsets = access.offsets() != kNoId ? operands.back().data<int64_t>() : nullptr;
  int64_t i = 0;
  for (const int64_t first : rows.positions()) {
    for (int64_t j = 0; j < length; ++j, ++i) visit(i, first + j * stride + (offsets != nullptr ? offsets[i] : 0));
  }
}

// Padded text is mostly empty strings, and assigning one is a call.
template <typename T>
void assign(T& to, const T& from) {
  if constexpr (std::is_same_v<T, std::string>) {
    if (to.empty() && from.empty()) return;
  }
  to = from;
}

Tensor evaluate_read(const Instruction& read, std::span<const Tensor> operands) {
  const Tensor result(read.dtype, {read.size});
  dispatch(read.dtype, [&]<typename T>(std::type_identity<T>) {
    for_each_position(read, operands,
                      [to = result.data<T>(), from = operands[0].data<T>()](int64_t i, int64_t position) {
                        assign(to[i], from[position]);
                      });
  });
  return result;
}

Tensor evaluate_write(const Instruction& write, std::span<const Tensor> operands) {
  const Tensor result = operands[0].is_sole_owner() ? operands[0] : operands[0].clone();
  if (write.fn != Fn::kCopy) {
    std::vector<int64_t> positions;
    for_each_position(write, operands, [&](int64_t /*i*/, int64_t position) { positions.push_back(position); });
    accumulate(write.fn, result, positions, operands[1]);
    return result;
  }
  dispatch(write.dtype, [&]<typename T>(std::type_identity<T>) {
    for_each_position(write, operands,
                      [to = result.data<T>(), from = operands[1].data<T>()](int64_t i, int64_t position) {
                        assign(to[position], from[i]);
                      });
  });
  return result;
}

// Sums of products of float32 or float64 elements, kept in float64.
class ProductSums {
 public:
  ProductSums(const Instruction& instruction, std::span<const Tensor> operands)
      : dtype_(instruction.dtype),
        first_(apply(Fn::kCast, DType::kFloat64, operands.first(1))),
        second_(apply(Fn::kCast, DType::kFloat64, operands.last(1))),
        sums_(Tensor::filled(DType::kFloat64, {instruction.size}, 0)) {}

  void add(int64_t at, int64_t i, int64_t j) const {
    sums_.data<double>()[at] += first_.data<double>()[i] * second_.data<double>()[j];
  }
  Tensor result() const { return apply(Fn::kCast, dtype_, {&sums_, 1}); }

 private:
  DType dtype_;
  Tensor first_;
  Tensor second_;
  Tensor sums_;
};

Tensor evaluate_dot(const Dot& dot, const ProductSums& sums) {
  for (int64_t batch = 0; batch < dot.batch; ++batch) {
    for (int64_t i = 0; i < dot.m; ++i) {
      for (int64_t j = 0; j < dot.n; ++j) {
        for (int64_t k = 0; k < dot.k; ++k) {
          sums.add((batch * dot.m + i) * dot.n + j,
                   batch * dot.m * dot.k + (dot.transpose_a ? k * dot.m + i : i * dot.k + k),
                   batch * dot.k * dot.n + (dot.transpose_b ? j * dot.k + k : k * dot.n + j));
        }
      }
    }
  }
  return sums.result();
}

// An input, filter and output index that meet on one axis.
struct Meeting {
  int64_t input, tap, output;
};

std::vector<Meeting> meetings(const Window& window) {
  std::vector<Meeting> result;
  for (int64_t output = 0; output < window.output; ++output) {
    for (int64_t tap = 0; tap < window.taps; ++tap) {
      const int64_t input = output * window.stride + tap * window.dilation - window.padding;
      if (input >= 0 && input < window.input) result.push_back({input, tap, output});
    }
  }
  return result;
}

Tensor evaluate_convolution(const Convolution& convolution, const ProductSums& sums) {
  const auto& [height, width] = convolution.windows;
  const auto multiply_channels = [&](int64_t input_pixel, int64_t tap, int64_t output_pixel) {
    for (int64_t in = 0; in < convolution.in_channels; ++in) {
      const bool apart = convolution.is_depthwise;
      for (int64_t out = apart ? in : 0; out < (apart ? in + 1 : convolution.out_channels); ++out) {
        const int64_t input = input_pixel * convolution.in_channels + in;
        const int64_t filter = tap * convolution.weights_in_tap() + (apart ? 0 : in * convolution.out_channels) + out;
        const int64_t output = output_pixel * convolution.out_channels + out;
        switch (convolution.pass) {
          case Convolution::Pass::kForward: sums.add(output, input, filter); break;
          case Convolution::Pass::kInputGradient: sums.add(input, output, filter); break;
          case Convolution::Pass::kFilterGradient: sums.add(filter, input, output); break;
        }
      }
    }
  };
  const std::vector<Meeting> rows = meetings(height);
  const std::vector<Meeting> columns = meetings(width);
  for (int64_t image = 0; image < convolution.batch; ++image) {
    for (const Meeting& y : rows) {
      for (const Meeting& x : columns) {
        multiply_channels((image * height.input + y.input) * width.input + x.input, y.tap * width.taps + x.tap,
                          (image * height.output + y.output) * width.output + x.output);
      }
    }
  }
  return sums.result();
}

}  // namespace

Tensor evaluate(const Instruction& instruction, std::span<const Tensor> operands) {
  switch (instruction.opcode) {
    case Opcode::kConstant: return instruction.constant();
    case Opcode::kUndefined: return Tensor::filled(instruction.dtype, {instruction.size}, 0);
    case Opcode::kMap: return apply(instruction.fn, instruction.dtype, operands);
    case Opcode::kIota: {
      Tensor result(DType::kInt64, {instruction.size});
      std::ranges::copy(instruction.layout().positions(), result.data<int64_t>());
      return result;
    }
    case Opcode::kRead: return evaluate_read(instruction, operands);
    case Opcode::kWrite: return evaluate_write(instruction, operands);
    case Opcode::kDot: return evaluate_dot(std::get<Dot>(instruction.detail), {instruction, operands});
    case Opcode::kConvolution:
      return evaluate_convolution(std::get<Convolution>(instruction.detail), {instruction, operands});
    case Opcode::kCheck:
      if (!*operands[0].data<bool>()) return {};
      throw InstructionError(std::get<Complaint>(instruction.detail).with(operands.subspan(1)), instruction.origin);
    case Opcode::kInput: break;
  }
  throw internal_error("An input has no value of its own");
}

std::vector<Tensor> evaluate(const Program& program, std::span<const Tensor> inputs) {
  std::vector<Tensor> values(program.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[program.inputs[i]] = inputs[i].reshaped({inputs[i].size()}).lent();
  std::vector<int> uses_left(program.size());
  for (const Instruction& instruction : program.instructions) {
    for (Id operand : instruction.operands) ++uses_left[operand];
  }
  for (Id output : program.outputs) ++uses_left[output];
  for (const auto& [input, value] : program.updates) {
    ++uses_left[input];
    ++uses_left[value];
  }

  std::vector<Tensor> operands;
  for (Id id = 0; id < program.size(); ++id) {
    if (program[id].opcode == Opcode::kInput) continue;
    operands.clear();
    for (Id operand : program[id].operands) {
      operands.push_back(--uses_left[operand] > 0 ? values[operand] : std::exchange(values[operand], {}));
    }
    try {
      values[id] = evaluate(program[id], operands);
    } catch (...) {
      throw InstructionError(current_error(), program[id].origin);
    }
  }

  // Whatever still shows an input's memory is copied before any of that changes.
  std::vector<Tensor> outputs;
  std::vector<Tensor> new_values;
  for (Id output : program.outputs) outputs.push_back(values[output].owned());
  for (const Program::Update& update : program.updates) new_values.push_back(values[update.value].owned());
  for (size_t i = 0; i < new_values.size(); ++i) {
    copy_elements(new_values[i], 0, values[program.updates[i].input], 0, new_values[i].size());
  }
  return outputs;
}

}  // namespace tensormill::ir
