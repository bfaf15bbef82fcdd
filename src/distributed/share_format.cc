#include "distributed/share_format.h"

#include <algorithm>
#include <array>
#include <bit>

#include "graph/export/graph_writer.h"
#include "graph/function_library.h"
#include "graph/graph_import.h"
#include "graph/holding_kernels.h"
#include "graph/import/node_def.h"
#include "graph/moving_slices.h"
#include "graph/variables.h"
#include "runtime/variable_handles.h"
#include "tensormill/distributed/tasks.pb.h"
#include "tensormill/graph.pb.h"

namespace tensormill::distributed {
namespace {

using Integers = google::protobuf::RepeatedField<int32_t>;
using Kind = Vertex::Kind;

constexpr std::array kKernelKinds{"CPU", kHoldingKernel, kMovingSliceKernel};

void append(Integers& list, std::initializer_list<int> numbers) { list.Add(numbers.begin(), numbers.end()); }
void append(Integers& list, const std::vector<int>& numbers) { list.Add(numbers.begin(), numbers.end()); }

void write_type(DType dtype, const Shape& shape, wire::Type& type) {
  type.set_dtype(static_cast<int>(dtype));
  type.set_has_rank(shape.has_rank());
  for (int axis = 0; shape.has_rank() && axis < shape.rank(); ++axis) type.add_dims(shape[axis]);
}

Shape shape_of(const wire::Type& type) {
  return type.has_rank() ? Shape(Dims(type.dims().begin(), type.dims().end())) : Shape();
}

class ShareWriter {
 public:
  ShareWriter(const ValueWriter& values, wire::Share& share) : values_(values), share_(share) {}

  void write(const Plan& plan, wire::Plan& proto) {
    for (const Task& task : plan.tasks) write(task, *proto.add_tasks());
    append(*proto.mutable_predecessor_counts(), plan.predecessor_counts);
    append(*proto.mutable_use_counts(), plan.use_counts);
    for (const Variable* variable : plan.hoisted_reads) proto.add_hoisted_reads(number_of(variable));
    for (const Plan::Fetch& fetch : plan.fetches) {
      wire::Plan::Fetch& entry = *proto.add_fetches();
      write(fetch.operand, *entry.mutable_operand());
      entry.set_gate(fetch.gate + 1);
      entry.set_node(number_of(fetch.output.node, true));
    }
  }

 private:
  void write(const Task& task, wire::Task& proto) {
    proto.set_kind(static_cast<int>(task.kind));
    if (task.node != nullptr) {
      const bool runs_node = task.kind == Kind::kKernel || task.kind == Kind::kBlockingKernel;
      proto.set_node(number_of(task.node, !runs_node));
      proto.set_device(number_of(*task.device));
    }
    for (const Operand& input : task.inputs) {
      // A loop never looks at the variables among its inputs, which may be another task's.
      const bool is_unused = task.kind == Kind::kLoop && input.variable != nullptr;
      const Variable* const named = variable_in(input.constant);
      if (named != nullptr && are_in_one_task(named->device(), *task.device)) {
        proto.add_inputs()->set_handle_of(number_of(named));
      } else {
        write(is_unused ? Operand{.constant = Tensor::scalar(0)} : input, *proto.add_inputs());
      }
    }
    append(*proto.mutable_outputs(), task.outputs);
    for (const auto& [successor, dies_too] : task.successors)
      append(*proto.mutable_successors(), {successor, dies_too});
    if (task.region) write(task.region->recipe(), *proto.mutable_region());
    if (task.loop) {
      wire::Task::Loop& loop = *proto.mutable_loop();
      write(*task.loop->cond, *loop.mutable_cond());
      write(*task.loop->body, *loop.mutable_body());
      append(*loop.mutable_changing(), task.loop->changing);
      if (task.loop->in_place) write(task.loop->in_place->recipe(), *loop.mutable_in_place());
    }
    for (int i = 0; task.kind == Kind::kKernel && i < std::ssize(kKernelKinds); ++i) {
      if (task.node->op().kernel_for(kKernelKinds[i]) == task.kernel) proto.set_kernel(i);
    }
    append(*proto.mutable_merge_gates(), task.merge_gates);
    proto.set_taken_if(task.taken_if);
    proto.set_is_hoisted(task.is_hoisted);
    proto.set_follows_loan(task.follows_loan);
    for (const Task::Send& send : task.sends) {
      wire::Task::Send& entry = *proto.add_sends();
      entry.set_party(send.party);
      entry.set_task(send.task);
      append(*entry.mutable_slots(), send.slots);
    }
  }

  void write(const Operand& operand, wire::Operand& proto) {
    proto.set_slot(operand.slot + 1);
    proto.set_variable(number_of(operand.variable));
    if (operand.constant) values_.write(operand.constant, *proto.mutable_constant());
    proto.set_is_held(operand.is_held);
  }

  void write(const Recipe& recipe, wire::Recipe& proto) {
    proto.set_device(number_of(*recipe.device));
    proto.set_register_count(recipe.register_count);
    for (const Recipe::Input& input : recipe.inputs) {
      wire::Recipe::Input& entry = *proto.add_inputs();
      entry.set_reg(input.reg);
      entry.set_variable(number_of(input.variable));
      entry.set_is_spare(input.is_spare);
      entry.set_is_steady(input.is_steady);
    }
    for (const auto& [reg, constant] : recipe.constants) {
      wire::Recipe::Input& entry = *proto.add_inputs();
      entry.set_reg(reg);
      values_.write(constant, *entry.mutable_constant());
    }
    for (const Recipe::Op& op : recipe.ops) {
      wire::Recipe::Op& entry = *proto.add_ops();
      entry.set_node(number_of(op.node, op.is_snapshot));
      entry.set_is_snapshot(op.is_snapshot);
      entry.set_first_output(op.first_output);
      for (const auto& [reg, use, is_reference] : op.inputs) {
        append(*entry.mutable_inputs(), {reg, static_cast<int>(use), is_reference});
      }
    }
    for (const auto& [reg, op, is_for_host] : recipe.outputs) append(*proto.mutable_outputs(), {reg, op, is_for_host});
    for (const auto& [input, reg] : recipe.carries) append(*proto.mutable_carries(), {input, reg});
  }

  // GPUs count down from -1.
  static int number_of(const Device& device) {
    const int index = device.name().index.value_or(0);
    return device.memory() != nullptr ? -1 - index : index;
  }

  int number_of(const Variable* variable) {
    if (variable == nullptr) return 0;
    const auto [entry, is_new] = variables_.try_emplace(variable, variables_.size() + 1);
    if (is_new) {
      wire::Share::Variable& proto = *share_.add_variables();
      proto.set_container(variable->spec().container);
      proto.set_name(variable->name());
      write_type(variable->dtype(), variable->declared_shape(), *proto.mutable_type());
      proto.set_device(number_of(variable->device()));
    }
    return entry->second;
  }

  int number_of(const Node* node, bool is_only_blamed) {
    // Of a node that never runs as itself, and may be large, a name will do.
    const bool is_hollow = is_only_blamed && (node->op().role() == Role::kLoop || node->type() == "Const" ||
                                              !(node->op().lowering() || node->op().role() <= Role::kRead));
    const auto [entry, is_new] = nodes_.try_emplace({node, is_hollow}, nodes_.size() + 1);
    if (is_new) write(*node, is_hollow, *share_.add_nodes());
    return entry->second;
  }

  static void write(const Node& node, bool is_hollow, wire::Share::Node& proto) {
    tensorflow::NodeDef def;
    def.set_name(node.name());
    def.set_op(is_hollow ? "" : node.type());
    proto.set_source(node.source());
    if (!is_hollow) {
      tensorflow::FunctionDefLibrary library;
      GraphWriter writer(library, {}, fmt::format("node_{}_", node.id()));
      for (const auto& [name, attr] : node.attrs()) writer.write_attr(attr, (*def.mutable_attr())[name]);
      if (library.function_size() > 0) proto.set_library(library.SerializeAsString());
      for (const Output& input : node.inputs()) {
        wire::Type& type = *proto.add_inputs();
        type.set_is_handle(input.dtype() == DType::kResource && value_dtype(input) != DType::kInvalid);
        type.is_handle() ? write_type(value_dtype(input), value_shape(input), type)
                         : write_type(input.dtype(), input.shape(), type);
        type.set_is_ref(input.is_ref());
      }
    }
    proto.set_def(def.SerializeAsString());
  }

  const ValueWriter& values_;
  wire::Share& share_;
  absl::flat_hash_map<std::pair<const Node*, bool>, int> nodes_;
  absl::flat_hash_map<const Variable*, int> variables_;
};

void require(bool holds) {
  if (!holds) throw data_loss("A peer has sent a plan that contradicts itself");
}

int below(int64_t index, int64_t count) {
  require(index >= 0 && index < count);
  return static_cast<int>(index);
}

std::vector<int> all_below(const Integers& indices, int64_t count) {
  for (const int index : indices) below(index, count);
  return {indices.begin(), indices.end()};
}

class ShareReader {
 public:
  ShareReader(const wire::Share& share, const ValueReader& values, Graph& graph, Environment& environment)
      : values_(values), graph_(graph), environment_(environment), parties_(share.parties_size()) {
    for (const wire::Share::Node& node : share.nodes()) nodes_.push_back(&read(node));
    for (const wire::Share::Variable& variable : share.variables()) {
      const VariableSpec spec{variable.container(), variable.name(), dtype_if_known(variable.type().dtype()),
                              shape_of(variable.type())};
      variables_.push_back(&environment.resources.variable(spec, device(variable.device())));
    }
  }

  Plan read(const wire::Plan& proto) {
    Plan plan{.environment = &environment_};
    require(proto.predecessor_counts_size() == proto.tasks_size());
    plan.predecessor_counts.assign(proto.predecessor_counts().begin(), proto.predecessor_counts().end());
    plan.use_counts.assign(proto.use_counts().begin(), proto.use_counts().end());
    for (const wire::Task& task : proto.tasks()) plan.tasks.push_back(read(task, proto));
    for (const int number : proto.hoisted_reads()) plan.hoisted_reads.push_back(variable(number));
    for (const wire::Plan::Fetch& fetch : proto.fetches()) {
      plan.fetches.push_back(
          {read(fetch.operand(), proto), below(fetch.gate(), proto.tasks_size() + 1) - 1, {node(fetch.node())}});
    }
    return plan;
  }

 private:
  // They count from one, and zero stands for none where there may be none.
  Node* node(int number) const { return nodes_[below(int64_t{number} - 1, std::ssize(nodes_))]; }
  Variable* variable(int number) const { return variables_[below(int64_t{number} - 1, std::ssize(variables_))]; }
  Variable* variable_if_any(int number) const { return number == 0 ? nullptr : variable(number); }
  Device& device(int number) const {
    const Devices& devices = environment_.devices;
    return *devices[below(number >= 0 ? number : int64_t{devices.cpu_count} - 1 - number, std::ssize(devices))];
  }

  Node& read(const wire::Share::Node& proto) {
    tensorflow::NodeDef def;
    require(def.ParseFromString(proto.def()));
    const bool is_hollow = def.op().empty();
    if (Node* const known = (is_hollow ? hollow_graph() : graph_).find(def.name())) return *known;
    std::vector<Output> inputs;
    for (const wire::Type& type : proto.inputs()) inputs.push_back(stand_in(type));
    Node* made = nullptr;
    if (is_hollow) {
      made = &hollow_graph().add_node({&OpRegistry::global().find("NoOp"), def.name()});
    } else if (proto.library().empty()) {
      const OpDef& op = OpRegistry::global().find(def.op());
      made = &graph_.add_node({&op, def.name(), std::move(inputs), {}, attrs_of(def, op, {kGraphDefVersion, nullptr})});
    } else {
      const auto library = std::make_shared<tensorflow::FunctionDefLibrary>();
      require(library->ParseFromString(proto.library()));
      FunctionLibrary::of(graph_).add_imported(library);
      made = &add_node_def(graph_, def, std::move(inputs));
    }
    made->set_source(proto.source());
    return *made;
  }

  // A node may be hollow in one share and whole in another.
  Graph& hollow_graph() const { return graph_.attachment<Graph>(); }

  Output stand_in(const wire::Type& type) {
    const char* const plain = type.is_ref() ? "VariableV2" : "Placeholder";
    const OpDef& op = OpRegistry::global().find(type.is_handle() ? "VarHandleOp" : plain);
    const Attrs attrs{{"dtype", dtype_if_known(type.dtype())}, {"shape", shape_of(type)}};
    return graph_.add_node({&op, fmt::format(".input/{}", graph_.size()), {}, {}, attrs}).output(0);
  }

  Task read(const wire::Task& proto, const wire::Plan& plan) {
    const auto kind = static_cast<Kind>(below(proto.kind(), static_cast<int>(Kind::kRecv) + 1));
    const bool may_lack_node = kind == Kind::kRecv || kind == Kind::kLowered;
    Task task{.kind = kind,
              .node = may_lack_node && proto.node() == 0 ? nullptr : node(proto.node()),
              .device = &device(proto.device())};
    for (const wire::Operand& input : proto.inputs()) task.inputs.push_back(read(input, plan));
    task.outputs = all_below(proto.outputs(), plan.use_counts_size());
    for (int i = 0; i + 1 < proto.successors_size(); i += 2) {
      task.successors.push_back({below(proto.successors(i), plan.tasks_size()), proto.successors(i + 1) != 0});
    }
    if (proto.has_region()) task.region = read(proto.region());
    if (proto.has_loop()) {
      auto loop = std::make_shared<LoopPlan>();
      loop->cond = std::make_shared<Plan>(read(proto.loop().cond()));
      loop->body = std::make_shared<Plan>(read(proto.loop().body()));
      loop->changing = all_below(proto.loop().changing(), proto.inputs_size());
      if (proto.loop().has_in_place()) loop->in_place = read(proto.loop().in_place());
      task.loop = std::move(loop);
    }
    if (kind == Kind::kKernel) {
      task.kernel = task.node->op().kernel_for(kKernelKinds[below(proto.kernel(), kKernelKinds.size())]);
      if (task.kernel == nullptr) throw unimplemented("This task has no kernel for {}", task.node->type());
    }
    task.merge_gates = all_below(proto.merge_gates(), plan.tasks_size());
    task.taken_if = proto.taken_if();
    task.is_hoisted = proto.is_hoisted();
    task.follows_loan = proto.follows_loan();
    for (const wire::Task::Send& send : proto.sends()) {
      task.sends.push_back(
          {below(send.party(), parties_), send.task(), all_below(send.slots(), plan.use_counts_size())});
    }
    return task;
  }

  Operand read(const wire::Operand& proto, const wire::Plan& plan) const {
    if (proto.handle_of() != 0) return {.constant = handle_of(*variable(proto.handle_of()))};
    return {below(proto.slot(), plan.use_counts_size() + 1) - 1, variable_if_any(proto.variable()),
            values_.read(proto.constant()), proto.is_held()};
  }

  std::unique_ptr<const Region> read(const wire::Recipe& proto) const {
    Recipe recipe{.device = &device(proto.device()), .register_count = proto.register_count()};
    int64_t registers = proto.inputs_size();
    for (const wire::Recipe::Op& entry : proto.ops()) {
      registers += recipe.ops.emplace_back(Recipe::Op{node(entry.node()), entry.is_snapshot()}).output_count();
    }
    require(!recipe.ops.empty() && recipe.register_count == registers);
    const auto reg = [&](int number) { return below(number, recipe.register_count); };
    for (const wire::Recipe::Input& input : proto.inputs()) {
      if (input.has_constant()) {
        recipe.constants.emplace_back(reg(input.reg()), values_.read(input.constant()));
      } else {
        recipe.inputs.push_back(
            {reg(input.reg()), variable_if_any(input.variable()), false, input.is_spare(), input.is_steady()});
      }
    }
    for (int index = 0; index < proto.ops_size(); ++index) {
      const wire::Recipe::Op& entry = proto.ops(index);
      Recipe::Op& op = recipe.ops[index];
      op.first_output = below(entry.first_output(), recipe.register_count - op.output_count() + 1);
      for (int i = 0; i + 2 < entry.inputs_size(); i += 3) {
        op.inputs.push_back(
            {reg(entry.inputs(i)), static_cast<ArgDef::Use>(entry.inputs(i + 1)), entry.inputs(i + 2) != 0});
      }
    }
    for (int i = 0; i + 2 < proto.outputs_size(); i += 3) {
      recipe.outputs.push_back(
          {reg(proto.outputs(i)), below(proto.outputs(i + 1), proto.ops_size()), proto.outputs(i + 2) != 0});
    }
    for (int i = 0; i + 1 < proto.carries_size(); i += 2) {
      recipe.carries.push_back({below(proto.carries(i), std::ssize(recipe.inputs)), reg(proto.carries(i + 1))});
    }
    return std::make_unique<Region>(std::move(recipe), environment_);
  }

  const ValueReader& values_;
  Graph& graph_;
  Environment& environment_;
  int parties_;
  std::vector<Node*> nodes_;
  std::vector<Variable*> variables_;
};

}  // namespace

const Graph& graph_of(const Plan& plan) {
  return std::ranges::find_if(plan.tasks, [](const Task& task) { return task.node != nullptr; })->node->graph();
}

void write_share(const Plan& plan, const ValueWriter& values, wire::Share& share) {
  const auto lock = graph_of(plan).lock();
  share.set_graph(std::bit_cast<uintptr_t>(&graph_of(plan)));
  ShareWriter(values, share).write(plan, *share.mutable_plan());
}

Plan read_share(const wire::Share& share, const ValueReader& values, Graph& graph, Environment& environment) {
  const auto lock = graph.lock();
  return ShareReader(share, values, graph, environment).read(share.plan());
}

}  // namespace tensormill::distributed
