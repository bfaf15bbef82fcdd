#include "graph/import/stored_functions.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "formats/messages.h"
#include "tensormill/graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::AttrValue;
using tensorflow::FunctionDef;
using tensorflow::NameAttrList;
using tensorflow::NodeDef;

// The limits are in docs/models.md.
constexpr int kDeepestCall = 64;
constexpr int64_t kMostAddedSize = 1 << 22;
constexpr int64_t kMostGrowth = 8;
constexpr size_t kMostInstanceBytes = size_t{1} << 26;
constexpr double kMostRepeatedBytes = 0x1p32;

// An op that only the importer knows. Its attributes need no definitions, since they have no defaults.
struct Special {
  Form form;
  OpDef op;
};

const Special* special_op(const std::string& name) {
  static const auto* const specials = [] {
    auto* table = new absl::flat_hash_map<std::string, Special>;
    const auto define = [&](Form form, std::initializer_list<const char*> names, const OpDef& op) {
      for (const char* each : names) table->emplace(each, Special{form, op});
    };
    const auto taking = [](std::string_view input) { return OpDef("").input(input); };
    define(Form::kLoopPart, {"Enter", "RefEnter", "Exit", "RefExit", "NextIteration", "RefNextIteration"},
           taking("data: T").output("output: T"));
    define(Form::kLoopPart, {"LoopCond"}, taking("input: bool").output("output: bool"));
    define(Form::kCall, {"PartitionedCall", "StatefulPartitionedCall"}, taking("args: Tin").output("output: Tout"));
    define(Form::kIf, {"If", "StatelessIf"}, taking("cond: Tcond").input("input: Tin").output("output: Tout"));
    define(Form::kCase, {"Case", "StatelessCase"},
           taking("branch_index: int32").input("input: Tin").output("output: Tout"));
    define(Form::kWhile, {"While", "StatelessWhile"}, taking("input: T").output("output: T"));
    define(Form::kGradient, {"SymbolicGradient"}, taking("input: Tin").output("output: Tout"));
    return table;
  }();
  const auto found = specials->find(name);
  return found != specials->end() ? &found->second : nullptr;
}

std::vector<const NameAttrList*> functions_named_by(const NodeDef& node) {
  std::vector<const NameAttrList*> functions;
  for (const auto& [name, value] : node.attr()) {
    if (name.starts_with('_')) continue;
    if (value.has_func()) functions.push_back(&value.func());
    for (const NameAttrList& function : value.list().func()) functions.push_back(&function);
  }
  return functions;
}

NodeDef as_node(const NameAttrList& call) {
  NodeDef node;
  node.set_op(call.name());
  *node.mutable_attr() = call.attr();
  return node;
}

// The attributes that a function declares, with their values in one call.
NodeDef bindings_of(const FunctionDef& def, const NodeDef& call) {
  NodeDef bindings;
  bindings.set_op(def.signature().name());
  for (const tensorflow::OpDef::AttrDef& attr : def.signature().attr()) {
    const AttrValue* given = stored_attr(call, attr.name());
    if (given == nullptr && !attr.has_default_value()) {
      throw invalid_argument("The call of function '{}' lacks attribute '{}'", bindings.op(), attr.name());
    }
    (*bindings.mutable_attr())[attr.name()] = given != nullptr ? *given : attr.default_value();
  }
  return bindings;
}

bool has_effect(const OpDef& op) {
  const Role role = op.role();
  return role == Role::kAssign || role == Role::kUpdate || role == Role::kDestroy ||
         (role == Role::kCompute && op.is_stateful());
}

template <typename Map>
Map::mapped_type value_or_none(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : typename Map::mapped_type();
}

}  // namespace

void Survey::add(const Survey& other) {
  size += other.size;
  depth = std::max(depth, other.depth);
  has_effects |= other.has_effects;
  missing_ops.insert(other.missing_ops.begin(), other.missing_ops.end());
}

StoredFunctions::StoredFunctions(const tensorflow::GraphDef& def)
    : StoredFunctions({std::shared_ptr<void>(), &def.library()}, nullptr, nullptr) {}

StoredFunctions::StoredFunctions(std::shared_ptr<const tensorflow::FunctionDefLibrary> stored,
                                 const FunctionLibrary* library, const tensorflow::OpList* producer_ops)
    : message_(std::move(stored)), library_(library) {
  if (message_) {
    for (const FunctionDef& function : message_->function()) stored_.emplace(function.signature().name(), &function);
    for (const auto& entry : message_->gradient()) gradients_.emplace(entry.function_name(), entry.gradient_func());
  }
  if (producer_ops != nullptr) {
    for (const tensorflow::OpDef& op : producer_ops->op()) producer_ops_.emplace(op.name(), &op);
  }
}

const FunctionDef* StoredFunctions::find(const std::string& name) const {
  const FunctionDef* stored = value_or_none(stored_, name);
  return stored != nullptr || library_ == nullptr ? stored : library_->find(name);
}

const tensorflow::OpDef* StoredFunctions::producer_op(const std::string& name) const {
  return value_or_none(producer_ops_, name);
}

std::string StoredFunctions::gradient_of(const std::string& name) const {
  return stored_.contains(name) || library_ == nullptr ? value_or_none(gradients_, name) : library_->gradient_of(name);
}

Form StoredFunctions::form_of(const NodeDef& node) const {
  if (const Special* special = special_op(node.op())) return special->form;
  if (registered_op(node) != nullptr) return Form::kRegistered;
  return find(node.op()) != nullptr ? Form::kCall : Form::kMissing;
}

Ports StoredFunctions::ports_of(const NodeDef& node) const {
  if (const Special* special = special_op(node.op())) return {node, special->op};
  if (const OpDef* op = registered_op(node)) return {node, *op};
  if (const FunctionDef* function = find(node.op())) return {node, function->signature()};
  const tensorflow::OpDef* op = producer_op(node.op());
  return op != nullptr ? Ports(node, *op) : Ports();
}

std::vector<const FunctionDef*> StoredFunctions::reached_by(std::vector<const NodeDef*> nodes) const {
  std::vector<const FunctionDef*> reached;
  absl::flat_hash_set<const FunctionDef*> seen{nullptr};
  const auto reach = [&](const std::string& name) {
    const FunctionDef* function = find(name);
    if (!seen.insert(function).second) return;
    reached.push_back(function);
    for (const NodeDef& node : function->node_def()) nodes.push_back(&node);
  };
  while (!nodes.empty()) {
    const NodeDef& node = *nodes.back();
    nodes.pop_back();
    reach(node.op());
    for (const NameAttrList* function : functions_named_by(node)) reach(function->name());
  }
  return reached;
}

const StoredFunction& StoredFunctions::function(const NameAttrList& call) {
  const FunctionDef* def = find(call.name());
  if (def == nullptr) throw invalid_argument("Function '{}' is not defined", call.name());
  return function(*def, as_node(call));
}

const StoredFunction& StoredFunctions::function(const NodeDef& node, const std::string& attr) {
  const AttrValue* value = stored_attr(node, attr);
  if (value == nullptr || !value->has_func()) throw invalid_argument("Attribute '{}' must name a function", attr);
  return function(value->func());
}

const StoredFunction& StoredFunctions::callee(const NodeDef& call) {
  return special_op(call.op()) != nullptr ? function(call, "f") : function(*find(call.op()), call);
}

const StoredFunction& StoredFunctions::function(const FunctionDef& def, const NodeDef& call) {
  const NodeDef bindings = bindings_of(def, call);
  const std::string key = serialize_message(bindings, MessageForm::kBinary);
  if (const auto known = read_.find(key); known != read_.end()) return *known->second;
  if (std::ranges::count(being_read_, &def) > 0) throw invalid_argument("Function '{}' is recursive", bindings.op());
  if (being_read_.size() == kDeepestCall) check_size({.depth = kDeepestCall + 1});
  being_read_.push_back(&def);
  std::unique_ptr<StoredFunction> function;
  try {
    function = read(def, bindings);
  } catch (Error& error) {
    error.blame(bindings.op(), fmt::format("  in function '{}'", bindings.op()));
    throw;
  }
  being_read_.pop_back();
  return *(read_[key] = std::move(function));
}

std::unique_ptr<StoredFunction> StoredFunctions::read(const FunctionDef& def, const NodeDef& bindings) {
  std::shared_ptr<FunctionDef> instance;
  if (!bindings.attr().empty()) {
    charge_instance(def.ByteSizeLong() + bindings.ByteSizeLong());
    instance = std::make_shared<FunctionDef>(def);
    for (NodeDef& node : *instance->mutable_node_def()) {
      for (auto& [name, value] : *node.mutable_attr()) substitute(value, bindings);
    }
  }
  const Ports signature(bindings, def.signature());
  const auto ports = [&](const NodeDef& node) { return ports_of(node); };
  auto function = std::make_unique<StoredFunction>(StoredFunction{
      bindings.op(), instance, dtypes_of(signature.inputs), StoredGraph(instance ? *instance : def, signature, ports)});
  // Before functions listed their effects, only the whole told that it had some.
  find_effects(*function, def.signature().is_stateful() && def.control_ret().empty());
  function->survey.size += std::ssize(function->argument_dtypes) + std::ssize(function->graph.results);
  ++function->survey.depth;
  check_size(function->survey);
  return function;
}

// `is_wary` takes each op that Tensormill lacks to have an effect.
void StoredFunctions::find_effects(StoredFunction& function, bool is_wary) {
  const StoredGraph& graph = function.graph;
  std::vector<Survey> surveys(graph.nodes.size());
  for (size_t id = 1; id < graph.nodes.size(); ++id) {
    surveys[id] = survey(*graph.nodes[id].def);
    surveys[id].size += std::ssize(graph.nodes[id].inputs);
  }
  for (const int id : graph.outermost) {
    if (surveys[id].has_effects || (is_wary && !surveys[id].missing_ops.empty()) ||
        std::ranges::binary_search(graph.control_results, id)) {
      function.effects.push_back(id);
    }
  }
  function.survey.has_effects = !function.effects.empty();

  std::vector<bool> is_needed(graph.nodes.size());
  std::vector<int> pending = function.effects;
  for (const StoredGraph::Edge& result : graph.results) pending.push_back(result.node);
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    if (is_needed[id]) continue;
    is_needed[id] = true;
    function.survey.add(surveys[id]);
    const StoredGraph::Node& node = graph.nodes[id];
    for (const StoredGraph::Edge& input : node.inputs) pending.push_back(input.node);
    if (node.part != StoredGraph::Part::kLoopCond) continue;
    for (const auto& [merge, next] : graph.frames[node.frame].variables)
      pending.insert(pending.end(), {merge, next.node});
  }
}

void StoredFunctions::substitute(AttrValue& value, const NodeDef& bindings) {
  const auto within = [&](NameAttrList& function) {
    for (auto& [name, inner] : *function.mutable_attr()) substitute(inner, bindings);
  };
  if (value.has_placeholder()) {
    const AttrValue* bound = stored_attr(bindings, value.placeholder());
    if (bound == nullptr) throw invalid_argument("There is no attribute '{}' to substitute", value.placeholder());
    charge_instance(bound->ByteSizeLong());
    value = *bound;
  } else if (value.has_func()) {
    within(*value.mutable_func());
  } else if (value.list().func_size() > 0) {
    std::ranges::for_each(*value.mutable_list()->mutable_func(), within);
  }
}

Survey StoredFunctions::survey(const NodeDef& node) try {
  stored_edges_ += 1 + node.input_size();
  charge_constant(node);
  Survey total{.size = 1 + count_of(ports_of(node).outputs)};
  const Form form = form_of(node);
  if (form == Form::kMissing) {
    total.missing_ops = {node.op()};
    return total;
  }
  if (form == Form::kRegistered) total.has_effects = has_effect(*registered_op(node));
  if (form == Form::kCall) {
    total.add(callee(node).survey);
    return total;
  }
  for (const NameAttrList* named : functions_named_by(node)) {
    const bool is_op = form == Form::kGradient && find(named->name()) == nullptr;
    Survey inner = is_op ? survey(as_node(*named)) : function(*named).survey;
    inner.has_effects &= form != Form::kRegistered;  // A dataset's function runs later.
    total.add(inner);
  }
  return total;
} catch (Error& error) {
  error.blame(node.name(), fmt::format("  in node '{}' ({})", node.name(), node.op()));
  throw;
}

void StoredFunctions::check_size(const Survey& survey) const {
  if (survey.depth > kDeepestCall) throw invalid_argument("Functions are nested more than {} deep", kDeepestCall);
  if (const int64_t most = kMostAddedSize + kMostGrowth * stored_edges_; survey.size > most) {
    throw invalid_argument("With its calls inlined, the graph would have over {} nodes, inputs and outputs", most);
  }
}

void StoredFunctions::charge_instance(size_t bytes) {
  instance_bytes_ += bytes;
  if (instance_bytes_ > kMostInstanceBytes) {
    throw invalid_argument("With their attributes filled in, the functions take over {} bytes", kMostInstanceBytes);
  }
}

// A constant's last value repeats to fill its shape, so a few bytes can ask for any amount of memory.
void StoredFunctions::charge_constant(const NodeDef& node) {
  for (const auto& [name, value] : node.attr()) {
    if (!value.has_tensor() || !value.tensor().tensor_content().empty()) continue;
    const tensorflow::TensorProto& tensor = value.tensor();
    const DType dtype = dtype_if_known(tensor.dtype());
    double bytes = dtype == DType::kInvalid ? 0 : static_cast<double>(size_of(dtype));
    if (!tensor.string_val().empty()) bytes += static_cast<double>(tensor.string_val().rbegin()->size());
    for (const auto& dim : tensor.tensor_shape().dim()) {
      bytes = std::min(bytes * static_cast<double>(std::max<int64_t>(dim.size(), 0)), 2 * kMostRepeatedBytes);
    }
    constant_bytes_ += bytes;
    if (constant_bytes_ > kMostRepeatedBytes) {
      throw invalid_argument("The constants that are stored as lists of values would take over 4 GiB");
    }
  }
}

}  // namespace tensormill
