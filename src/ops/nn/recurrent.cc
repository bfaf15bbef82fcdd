// The fused LSTM and GRU cells that stored graphs hold, and the ops for their gradients.
#include "ops/array/extents.h"
#include "ops/nn/windows.h"

namespace tensormill::ops {
namespace {

Value product(const Value& a, const Value& b, bool transpose_a = false, bool transpose_b = false) {
  const ir::Dot geometry{.m = a.dim(transpose_a ? 1 : 0),
                         .n = b.dim(transpose_b ? 0 : 1),
                         .k = a.dim(transpose_a ? 0 : 1),
                         .transpose_a = transpose_a,
                         .transpose_b = transpose_b};
  return reshape(dot(a, b, geometry), {geometry.m, geometry.n});
}

Value rows(const Value& x, int64_t first, int64_t count) { return slice(x, {first, 0}, {count, x.dim(1)}); }
Value columns(const Value& x, int64_t first, int64_t count) { return slice(x, {0, first}, {x.dim(0), count}); }
Value beside(const Value& a, const Value& b) { return concat(std::array{a, b}, 1); }

// The inputs from `first` on, in the precision that arithmetic uses; and the way back.
std::vector<Value> widened(const Lowering& op, int first) {
  std::vector<Value> values;
  for (const Value& input : op.inputs().subspan(first)) values.push_back(widen(input));
  return values;
}

std::vector<Value> as_outputs(const Lowering& op, std::vector<Value> values) {
  for (int i = 0; Value & value : values) value = cast(reshape(value, op.output_dims(i++)), op.attr<DType>("T"));
  return values;
}

// The LSTM. Its ops take these in order, after the number of steps if they run a sequence. A gradient op goes on with
// the Activations, and ends with the gradients of the cell and of the output.
enum Argument : uint8_t { kX, kCellBefore, kOutputBefore, kWeights, kPeepInput, kPeepForget, kPeepOutput, kBias };
enum Activation : uint8_t { kInputGate, kCell, kForgetGate, kOutputGate, kCandidate, kSquashed, kOutput };
constexpr std::array kArguments{"x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b"};
constexpr std::array kActivations{"i", "cs", "f", "o", "ci", "co", "h"};

bool is_sequence(const OpContext& op) { return op.node().type().starts_with("Block"); }

// Where the candidate and the forget gate stand among the four gates. The input gate is first, and the output gate
// last.
struct GateOrder {
  explicit GateOrder(const OpContext& op)
      : candidate(op.node().type().ends_with("V2") ? 2 : 1), forget(3 - candidate) {}
  int candidate;
  int forget;
};

// The shapes of the Arguments, each refined by the others, and last that of an Activation.
std::vector<Shape> lstm_shapes(const Inference& op) {
  if (is_sequence(op)) op.input(0).with_rank(0);
  const std::span<const Shape> given = op.inputs().subspan(is_sequence(op) ? 1 : 0);
  const Shape x = given[kX].with_rank(is_sequence(op) ? 3 : 2);
  Shape state = merge(merge(given[kCellBefore], given[kOutputBefore]), {x[-2], kUnknown});
  for (const Shape& peephole : given.subspan(kPeepInput, 3)) state = merge(state, {kUnknown, peephole.with_rank(1)[0]});
  const Shape bias = merge(given[kBias], {multiply_extents(state[1], 4)});
  const Shape weights = merge(given[kWeights], {add_extents(x[-1], state[1]), bias[0]});
  if (state[1] == kUnknown && weights[1] != kUnknown) state = {state[0], weights[1] / 4};
  Shape activation = joined({leading(x, x.rank() - 2), state});
  for (const Shape& other : given.subspan(kArguments.size())) activation = merge(activation, other);
  const Shape units{state[1]};
  return {x, state, state, weights, units, units, units, bias, activation};
}

// The Activations of one step, from the gates' weighted sums.
std::vector<Value> lstm_step(const Lowering& op, std::span<const Value> in, const Value& sums,
                             const Value& cell_before) {
  const auto gate = [&](int place) { return columns(sums, place * cell_before.dim(1), cell_before.dim(1)); };
  const auto peeping = [&](const Value& x, const Value& cell, Argument weight) {
    return sigmoid(op.attr<bool>("use_peephole") ? x + cell * in[weight] : x);
  };
  const GateOrder order(op);
  const float forget_bias = op.node().attrs().contains("forget_bias") ? op.attr<float>("forget_bias") : 0;
  const Value input = peeping(gate(0), cell_before, kPeepInput);
  const Value forget = peeping(gate(order.forget) + forget_bias, cell_before, kPeepForget);
  const Value candidate = tanh(gate(order.candidate));
  Value cell = candidate * input + cell_before * forget;
  if (const float clip = op.attr<float>("cell_clip"); clip > 0) cell = minimum(maximum(cell, -clip), clip);
  const Value output = peeping(gate(3), cell, kPeepOutput);
  return {input, cell, forget, output, candidate, tanh(cell), tanh(cell) * output};
}

struct StepGradients {
  Value cell_before;
  Value sums;
  std::array<Value, 3> peepholes;
};

// As in TensorFlow, the gradient passes through a clipped cell: these ops are not told of the clip.
StepGradients lstm_step_back(const Lowering& op, std::span<const Value> in, std::span<const Value> at,
                             const Value& cell_before, Value by_cell, const Value& by_output) {
  const bool peeps = op.attr<bool>("use_peephole");
  const auto slope = [&](Activation gate) { return at[gate] * (1 - at[gate]); };
  const GateOrder order(op);
  std::array<Value, 4> by_gate;
  by_gate[3] = by_output * at[kSquashed] * slope(kOutputGate);
  by_cell = by_cell + by_output * at[kOutputGate] * (1 - at[kSquashed] * at[kSquashed]);
  if (peeps) by_cell = by_cell + by_gate[3] * in[kPeepOutput];
  by_gate[0] = by_cell * at[kCandidate] * slope(kInputGate);
  by_gate[order.forget] = by_cell * cell_before * slope(kForgetGate);
  by_gate[order.candidate] = by_cell * at[kInputGate] * (1 - at[kCandidate] * at[kCandidate]);

  const Value by_cell_before = by_cell * at[kForgetGate];
  const Value none = full_like(in[kPeepInput], 0);
  if (!peeps) return {by_cell_before, concat(by_gate, 1), {none, none, none}};
  return {by_cell_before + by_gate[0] * in[kPeepInput] + by_gate[order.forget] * in[kPeepForget],
          concat(by_gate, 1),
          {sum(by_gate[0] * cell_before, {0}), sum(by_gate[order.forget] * cell_before, {0}),
           sum(by_gate[3] * at[kCell], {0})}};
}

// The steps that a sequence op runs, unrolled. All that it gives for later ones is zero.
class Sequence {
 public:
  explicit Sequence(const Lowering& op) : steps_(op.integers(0).front()), dims_(op.input(1).dims()) {
    if (steps_ < 0 || steps_ > dims_[0]) throw invalid_argument("seq_len_max {} is not in [0, {}]", steps_, dims_[0]);
  }

  int64_t steps() const { return steps_; }

  // The matrix of some steps of [time, batch, features], one above another.
  Value part(const Value& x, int64_t first, int64_t count = 1) const {
    return rows(reshape(x, {dims_[0] * dims_[1], x.dim(-1)}), first * dims_[1], count * dims_[1]);
  }

  Value blank(const Value& like, int64_t width) const {
    return full(like.builder(), like.dtype(), {dims_[0] * dims_[1], width}, 0);
  }

  Value with_step(const Value& whole, int64_t step, const Value& x) const {
    return write(Fn::kCopy, whole, x, ir::slice_layout(whole.dims(), {step * dims_[1], 0}, x.dims()));
  }

 private:
  int64_t steps_;
  Dims dims_;
};

// The inputs of all steps share one product.
std::vector<Value> lower_sequence(Lowering& op) {
  const Sequence sequence(op);
  const std::vector<Value> in = widened(op, 1);
  Value cell = in[kCellBefore];
  Value output = in[kOutputBefore];
  const int64_t width = in[kX].dim(2);
  const Value driven = product(sequence.part(in[kX], 0, sequence.steps()), rows(in[kWeights], 0, width)) + in[kBias];
  const Value recurrent = rows(in[kWeights], width, cell.dim(1));
  std::vector results(kActivations.size(), sequence.blank(cell, cell.dim(1)));
  for (int64_t step = 0; step < sequence.steps(); ++step) {
    const Value sums = rows(driven, step * cell.dim(0), cell.dim(0)) + product(output, recurrent);
    const std::vector<Value> at = lstm_step(op, in, sums, cell);
    for (size_t i = 0; i < at.size(); ++i) results[i] = sequence.with_step(results[i], step, at[i]);
    cell = at[kCell];
    output = at[kOutput];
  }
  return as_outputs(op, results);
}

std::vector<Value> lower_sequence_back(Lowering& op) {
  const Sequence sequence(op);
  const std::vector<Value> in = widened(op, 1);
  const std::span<const Value> history = std::span(in).subspan(kArguments.size());
  const int64_t width = in[kX].dim(2);
  const int64_t units = in[kCellBefore].dim(1);
  const Value recurrent = rows(in[kWeights], width, units);
  Value by_cell = full_like(in[kCellBefore], 0);
  Value by_output = by_cell;
  Value by_sums = sequence.blank(by_cell, 4 * units);
  std::vector by_peepholes(3, full_like(in[kPeepInput], 0));
  for (int64_t step = sequence.steps() - 1; step >= 0; --step) {
    std::vector<Value> at;
    for (const Value& each : history) at.push_back(sequence.part(each, step));
    const Value cell_before = step == 0 ? in[kCellBefore] : sequence.part(history[kCell], step - 1);
    const StepGradients by = lstm_step_back(op, in, at, cell_before, by_cell + at[kOutput + 1], by_output + at.back());
    by_cell = by.cell_before;
    by_output = product(by.sums, recurrent, false, true);
    by_sums = sequence.with_step(by_sums, step, by.sums);
    for (int i = 0; i < 3; ++i) by_peepholes[i] = by_peepholes[i] + by.peepholes[i];
  }

  const Value used = rows(by_sums, 0, sequence.steps() * by_cell.dim(0));
  const Value outputs = concat(std::array{in[kOutputBefore], sequence.part(history[kOutput], 0, sequence.steps())}, 0);
  const Value seen = beside(sequence.part(in[kX], 0, sequence.steps()), rows(outputs, 0, used.dim(0)));
  const Value by_x = product(used, rows(in[kWeights], 0, width), false, true);
  return as_outputs(op, {sequence.with_step(sequence.blank(by_x, width), 0, by_x), by_cell, by_output,
                         product(seen, used, true), by_peepholes[0], by_peepholes[1], by_peepholes[2], sum(used, {0})});
}

// The inputs and outputs of the node, as far as its gradient op takes them, and then these gradients.
std::vector<Output> differentiate(Backprop& op, std::string_view name, int outputs, std::vector<Output> gradients) {
  std::vector<Output> arguments;
  for (int i = 0; i < op.input_count(); ++i) arguments.push_back(op.input(i));
  for (int i = 0; i < outputs; ++i) arguments.push_back(op.output(i));
  arguments.insert(arguments.end(), gradients.begin(), gradients.end());
  return apply_all_alike(op, name, std::move(arguments));
}

// The gradient of the weights in concat(x, h) * weights.
Output by_weights(Output x, Output h, Output by_sums) {
  return apply("MatMul", {apply("ConcatV2", {x, h, int_scalar(x.graph(), 1)}), by_sums}, {{"transpose_a", true}});
}

std::vector<Output> cell_gradient(Backprop& op) {
  const std::vector<Output> by = differentiate(op, "LSTMBlockCellGrad", kOutput, {op.grad(kCell), op.grad(kOutput)});
  const Output x = op.input(kX);
  const Output h = op.input(kOutputBefore);
  const Output one = int_scalar(op.graph(), 1);
  const auto width = [&](Output matrix) {
    return apply("GatherV2", {shape_of(matrix), one, int_scalar(op.graph(), 0)});
  };
  const Output by_both = apply("MatMul", {by[1], op.input(kWeights)}, {{"transpose_b", true}});
  const std::vector<Output> parts =
      apply_all("SplitV", {by_both, apply("Pack", {width(x), width(h)}), one}, {{"num_split", int64_t{2}}});
  return {parts[0], by[0], parts[1], by_weights(x, h, by[1]), by[2], by[3], by[4], apply("BiasAddGrad", {by[1]})};
}

void define_lstm(OpRegistry& registry) {
  const auto define = [&](const std::string& name) -> OpDef& {
    OpDef& op = registry.op(name).attr("T", {DType::kFloat16, DType::kFloat32});
    if (name.starts_with("Block")) op.known_input("seq_len_max: int64");
    for (const std::string argument : kArguments) op.input(argument + ": T");
    return op;
  };
  const auto forward = [&](const std::string& name) -> OpDef& {
    OpDef& op = define(name).attr("use_peephole: bool", false).attr("cell_clip: float", name.ends_with("V2") ? 0. : 3.);
    if (!name.ends_with("V2")) op.attr("forget_bias: float", 1.0);
    for (const std::string activation : kActivations) op.output(activation + ": T");
    return op.shape([](const Inference& node) { return std::vector(kActivations.size(), lstm_shapes(node).back()); });
  };
  const auto backward = [&](const std::string& name, size_t activations) -> OpDef& {
    OpDef& op = define(name).attr("use_peephole: bool");
    for (const std::string activation : std::span(kActivations).first(activations)) op.input(activation + ": T");
    return op.input("cs_grad: T").input("h_grad: T");
  };

  forward("LSTMBlockCell")
      .lower([](Lowering& op) {
        const std::vector<Value> in = widened(op, 0);
        const Value sums = product(beside(in[kX], in[kOutputBefore]), in[kWeights]) + in[kBias];
        return as_outputs(op, lstm_step(op, in, sums, in[kCellBefore]));
      })
      .gradient(cell_gradient);

  OpDef& cell_back = backward("LSTMBlockCellGrad", kOutput);
  for (const std::string name : {"cs_prev_grad", "dicfo", "wci_grad", "wcf_grad", "wco_grad"})
    cell_back.output(name + ": T");
  cell_back
      .shape([](const Inference& op) {
        const std::vector<Shape> all = lstm_shapes(op);
        const Shape& units = all[kPeepInput];
        return std::vector{all.back(), Shape{all.back()[0], all[kWeights][1]}, units, units, units};
      })
      .lower([](Lowering& op) {
        const std::vector<Value> in = widened(op, 0);
        const std::span<const Value> at = std::span(in).subspan(kArguments.size());
        const StepGradients by = lstm_step_back(op, in, at, in[kCellBefore], at[kOutput], at.back());
        return as_outputs(op, {by.cell_before, by.sums, by.peepholes[0], by.peepholes[1], by.peepholes[2]});
      });

  for (const std::string version : {"", "V2"}) {
    forward("BlockLSTM" + version).lower(lower_sequence).gradient([version](Backprop& op) {
      std::vector<Output> gradients =
          differentiate(op, "BlockLSTMGrad" + version, kActivations.size(), {op.grad(kCell), op.grad(kOutput)});
      gradients.insert(gradients.begin(), Output());
      return gradients;
    });
    OpDef& sequence_back = backward("BlockLSTMGrad" + version, kActivations.size());
    for (const std::string argument : kArguments) sequence_back.output(argument + "_grad: T");
    sequence_back.lower(lower_sequence_back).shape([](const Inference& op) {
      std::vector<Shape> shapes = lstm_shapes(op);
      shapes.pop_back();
      return shapes;
    });
  }
}

// The GRU, whose ops take x, the state, the weights of the gates and of the candidate, and their biases.

Shape gru_state_shape(const Inference& op) {
  const Shape x = op.input(0).with_rank(2);
  Shape state = merge(op.input(1), {x[0], merge(op.input(3).with_rank(2)[1], op.input(5).with_rank(1)[0])});
  for (const Shape& other : op.inputs().subspan(6)) state = merge(state, other);
  const int64_t depth = add_extents(x[1], state[1]);
  merge(op.input(2), {depth, merge(op.input(4), {multiply_extents(state[1], 2)})[0]});
  merge(op.input(3)[0], depth);
  return state[1] == kUnknown && op.input(2)[1] != kUnknown ? Shape{state[0], op.input(2)[1] / 2} : state;
}

std::vector<Value> lower_gru(Lowering& op) {
  const Value& x = op.input(0);
  const Value& h = op.input(1);
  const Value gates = sigmoid(product(beside(x, h), op.input(2)) + op.input(4));
  const Value reset = columns(gates, 0, h.dim(1));
  const Value update = columns(gates, h.dim(1), h.dim(1));
  const Value candidate = tanh(product(beside(x, h * reset), op.input(3)) + op.input(5));
  return {reset, update, candidate, update * (h - candidate) + candidate};
}

std::vector<Value> lower_gru_back(Lowering& op) {
  const Value& h = op.input(1);
  const auto [reset, update, candidate, by_h] = std::tie(op.input(6), op.input(7), op.input(8), op.input(9));
  const int64_t width = op.input(0).dim(1);
  const Value by_candidate = by_h * (1 - update) * (1 - candidate * candidate);
  const Value through_candidate = product(by_candidate, op.input(3), false, true);
  const Value by_reset_h = columns(through_candidate, width, h.dim(1));
  const Value by_gates = beside(by_reset_h * h * reset * (1 - reset), by_h * (h - candidate) * update * (1 - update));
  const Value through_gates = product(by_gates, op.input(2), false, true);
  return {columns(through_gates, 0, width) + columns(through_candidate, 0, width),
          columns(through_gates, width, h.dim(1)) + by_reset_h * reset + by_h * update, by_candidate, by_gates};
}

std::vector<Output> gru_gradient(Backprop& op) {
  const std::vector<Output> by = differentiate(op, "GRUBlockCellGrad", 3, {op.grad(3)});
  return {by[0],
          by[1],
          by_weights(op.input(0), op.input(1), by[3]),
          by_weights(op.input(0), op.input(1) * op.output(0), by[2]),
          apply("BiasAddGrad", {by[3]}),
          apply("BiasAddGrad", {by[2]})};
}

void define_gru(OpRegistry& registry) {
  using Names = std::initializer_list<std::string>;
  const auto define = [&](const std::string& name, Names more_inputs, Names outputs) -> OpDef& {
    OpDef& op = registry.op(name).attr("T", DTypeSet{DType::kFloat32});
    for (const Names inputs : {Names{"x", "h_prev", "w_ru", "w_c", "b_ru", "b_c"}, more_inputs}) {
      for (const std::string& input : inputs) op.input(input + ": T");
    }
    for (const std::string& output : outputs) op.output(output + ": T");
    return op;
  };
  define("GRUBlockCell", {}, {"r", "u", "c", "h"})
      .shape([](const Inference& op) { return std::vector(4, gru_state_shape(op)); })
      .lower(lower_gru)
      .gradient(gru_gradient);
  define("GRUBlockCellGrad", {"r", "u", "c", "d_h"}, {"d_x", "d_h_prev", "d_c_bar", "d_r_bar_u_bar"})
      .shape([](const Inference& op) {
        const Shape state = gru_state_shape(op);
        return std::vector{Shape{state[0], op.input(0)[1]}, state, state,
                           Shape{state[0], multiply_extents(state[1], 2)}};
      })
      .lower(lower_gru_back);
}

const OpFamily kLstm(define_lstm);
const OpFamily kGru(define_gru);

}  // namespace
}  // namespace tensormill::ops
