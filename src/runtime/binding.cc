#include "runtime/binding.h"

#include <algorithm>

#include "base/counters.h"
#include "base/dump.h"
#include "compiler/builder.h"
#include "compiler/input_checks.h"
#include "compiler/mixed_precision.h"

namespace tensormill {
namespace {

// Fusion might never store such a tensor, and then spend hours on it where TensorFlow fails at once.
void require_room_for(DType dtype, const Shape& shape, size_t memory_bytes) {
  if (!shape.is_known()) throw internal_error("The shape rule gave only {}", to_string(shape));
  if (static_cast<size_t>(shape.size()) > memory_bytes / size_of(dtype)) {
    throw resource_exhausted("Out of memory when allocating a {} tensor of shape {}", to_string(dtype),
                             to_string(shape));
  }
}

class Binder {
 public:
  Binder(const Recipe& recipe, std::span<const ir::Revision> revisions, Environment& environment)
      : recipe_(recipe),
        revisions_(revisions),
        environment_(environment),
        registers_(recipe.register_count),
        variables_(recipe.register_count),
        last_writers_(recipe.register_count, -1) {}

  Binding run(std::span<const Tensor* const> inputs) && {
    for (size_t i = 0; i < inputs.size(); ++i) add_input(static_cast<int>(i), inputs[i]);
    for (const auto& [reg, tensor] : recipe_.constants) registers_[reg] = constant(builder_, tensor);
    for (int op = 0; op < std::ssize(recipe_.ops); ++op) lower(op);
    if (!recipe_.carries.empty() && !can_repeat()) return {};
    ir::Program program = finish();
    if (environment_.options.mixes_precision) {
      // Products of float16 and complex64 are made of float32 ones too, and keep their precision.
      program = ir::round_products(std::move(program),
                                   [&](int op) { return recipe_.ops[op].node->output_dtype(0) == DType::kFloat32; });
    }
    dump("program", program);
    if (recipe_.device->memory() != nullptr) check_on_host(program, inputs);
    binding_.executable = environment_.compile(std::move(program), *recipe_.device);
    return std::move(binding_);
  }

 private:
  void check_on_host(ir::Program& program, std::span<const Tensor* const> inputs) {
    std::vector<bool> at_hand;
    for (const int index : binding_.arguments) {
      at_hand.push_back(inputs[index]->memory() == nullptr && kIntegerTypes.contains(inputs[index]->dtype()));
    }
    at_hand.resize(program.inputs.size());
    if (std::optional<ir::Program> checks = ir::take_input_checks(program, at_hand)) {
      binding_.host_checks = environment_.compile(std::move(*checks), environment_.host());
    }
  }

  void add_input(int index, const Tensor* tensor) {
    const auto& [reg, variable, is_known, is_spare, is_steady] = recipe_.inputs[index];
    variables_[reg] = variable;
    if (tensor != nullptr && is_known) {
      registers_[reg] = constant(builder_, tensor->owned());
    } else if (tensor != nullptr) {
      const ir::Revision* revision = nullptr;
      if (is_steady) revision = variable != nullptr ? &variable->revision() : &revisions_[index];
      registers_[reg] = builder_.input(tensor->dtype(), tensor->dims(), revision);
      binding_.arguments.push_back(index);
    }
    initial_.push_back(registers_[reg]);
  }

  void lower(int index) {
    const Recipe::Op& op = recipe_.ops[index];
    builder_.set_origin(index);
    std::vector<ir::Value> inputs;
    std::vector<Shape> shapes;
    try {
      for (const Recipe::Argument& argument : op.inputs) {
        const ir::Value& value = inputs.emplace_back(registers_[argument.reg]);
        if (!value && (!argument.is_reference || op.node->op().role() == Role::kUpdate)) {
          shapes.clear();
          throw variables_[argument.reg]->uninitialized();
        }
        shapes.push_back(value ? Shape(value.dims()) : variables_[argument.reg]->declared_shape());
      }
      if (op.is_snapshot) {
        registers_[op.first_output] = inputs.front();
      } else {
        apply_lowering(index, inputs, shapes);
      }
    } catch (...) {
      throw op.node->blame(current_error(), shapes);
    }
  }

  void apply_lowering(int index, std::span<const ir::Value> inputs, std::span<const Shape> input_shapes) {
    const Recipe::Op& op = recipe_.ops[index];
    const Node& node = *op.node;
    const Results<Shape> shapes =
        Inference(node, input_shapes, [&](int i) {
          return op.inputs[i].use == ArgDef::Use::kKnown ? builder_.evaluate(inputs[i]) : Tensor();
        }).infer();
    for (int i = 0; i < node.output_count(); ++i) {
      require_room_for(node.output_dtype(i), shapes[i], environment_.largest_memory);
    }
    if (MeasuredShapes& measured = environment_.measured_shapes; measured.are_wanted()) {
      for (int i = 0; i < std::ssize(input_shapes); ++i) measured.note(node.input(i), input_shapes[i]);
      for (int i = 0; i < node.output_count(); ++i) measured.note(node, i, shapes[i]);
    }
    Lowering lowering(node, builder_, inputs, shapes, [&](int64_t blocks) { return draw(node, blocks); });
    const Results<ir::Value> results = node.op().lowering()(lowering);

    const auto* next = results.begin();
    const auto take = [&](DType dtype, const Shape& shape) {
      if (next == results.end() || !*next || next->dtype() != dtype || !shape.admits(next->dims())) {
        throw internal_error("The lowering did not give a {} tensor of shape {}", to_string(dtype), to_string(shape));
      }
      return *next++;
    };
    for (const Recipe::Argument& argument : op.inputs) {
      if (!argument.is_reference || node.op().role() == Role::kProbe) continue;
      registers_[argument.reg] = take(variables_[argument.reg]->dtype(), Shape());
      last_writers_[argument.reg] = index;
    }
    for (int i = 0; i < node.output_count(); ++i) {
      if (!node.output_is_ref(i)) registers_[op.first_output + i] = take(node.output_dtype(i), shapes[i]);
    }
  }

  RandomState<ir::Value> draw(const Node& node, int64_t blocks) {
    RandomStream& stream = environment_.resources.random_stream(node);
    binding_.draws.push_back({&stream, blocks});
    return {constant(builder_, Tensor::scalar(stream.seed)), constant(builder_, Tensor::scalar(stream.seed2)),
            builder_.input(DType::kUInt64, {})};
  }

  // Whether a run leaves all that this binding was made for as it was.
  bool can_repeat() const {
    const auto keeps_shape = [&](int input, int reg) {
      return initial_[input] && initial_[input].dims() == registers_[reg].dims() && !recipe_.inputs[input].is_known &&
             kPlainTypes.contains(initial_[input].dtype());
    };
    for (int input = 0; input < std::ssize(initial_); ++input) {
      const int reg = recipe_.inputs[input].reg;
      if (last_writers_[reg] >= 0 && !keeps_shape(input, reg)) return false;
    }
    const ir::Value& test = registers_[recipe_.outputs.front().reg];
    return binding_.draws.empty() && test.dtype() == DType::kBool && test.size() == 1 &&
           std::ranges::all_of(recipe_.carries, [&](const auto& carry) { return keeps_shape(carry.input, carry.reg); });
  }

  // The places among the program's outputs of those that a GPU must deliver to the host.
  std::vector<int> host_outputs() const {
    std::vector<int> places;
    for (int place = 0; const Binding::Result& result : binding_.results) {
      if (!result.is_computed()) continue;
      if (result.memory == nullptr && recipe_.device->memory() != nullptr) places.push_back(place);
      ++place;
    }
    return places;
  }

  ir::Program finish() {
    absl::flat_hash_map<ir::Id, int> tensor_inputs;
    for (int index : binding_.arguments) {
      if (recipe_.inputs[index].variable == nullptr) tensor_inputs.emplace(initial_[index].id(), index);
    }
    std::vector<ir::Value> outputs;
    for (const auto& [reg, op, is_for_host] : recipe_.outputs) {
      const ir::Value& value = registers_[reg];
      DeviceMemory* const memory = is_for_host ? nullptr : recipe_.device->memory();
      Binding::Result& result = binding_.results.emplace_back(Binding::Result{value.dtype(), value.dims(), op, memory});
      if (!recipe_.carries.empty()) {
        outputs.push_back(value);
      } else if (const auto input = tensor_inputs.find(value.id()); input != tensor_inputs.end()) {
        result.forwarded_input = input->second;
      } else if (builder_[value.id()].opcode == ir::Opcode::kConstant) {
        result.constant = builder_.evaluate(value);
      } else {
        outputs.push_back(value);
      }
    }

    std::vector<ir::Builder::Update> updates;
    for (const auto& [input, reg] : recipe_.carries) updates.push_back({initial_[input], registers_[reg]});
    for (size_t i = 0; i < initial_.size(); ++i) {
      const auto& [reg, variable, is_known, is_spare, is_steady] = recipe_.inputs[i];
      const ir::Value& value = registers_[reg];
      if (last_writers_[reg] < 0) continue;
      Binding::Result result{value.dtype(), value.dims(), last_writers_[reg], variable->device().memory(), variable};
      if (const auto input = tensor_inputs.find(value.id());
          input != tensor_inputs.end() && recipe_.inputs[input->second].is_spare) {
        result.forwarded_input = input->second;
        binding_.results.push_back(result);
      } else if (initial_[i] && initial_[i].dims() == value.dims() && kPlainTypes.contains(value.dtype())) {
        updates.push_back({initial_[i], value});
        binding_.updated.push_back(variable);
      } else {
        binding_.results.push_back(result);
        outputs.push_back(value);
      }
    }
    ir::Program program = std::move(builder_).finish(outputs, updates);
    program.host_outputs = host_outputs();
    return program;
  }

  const Recipe& recipe_;
  std::span<const ir::Revision> revisions_;
  Environment& environment_;
  ir::Builder builder_;
  Binding binding_;
  std::vector<ir::Value> initial_;  // For each input.

  // For each register.
  std::vector<ir::Value> registers_;
  std::vector<Variable*> variables_;
  std::vector<int> last_writers_;
};

}  // namespace

std::shared_ptr<const Binding> bind_region(const Recipe& recipe, std::span<const Tensor* const> inputs,
                                           std::span<const ir::Revision> revisions, Environment& environment) {
  ++counters().bindings;
  return std::make_shared<Binding>(Binder(recipe, revisions, environment).run(inputs));
}

}  // namespace tensormill
