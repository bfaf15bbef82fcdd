#include "graph/graph.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <typeindex>

#include "graph/arguments.h"
#include "graph/scope.h"
#include "graph/static_value.h"
#include "graph/tensor_lists.h"
#include "graph/variables.h"

namespace tensormill {
namespace {

constexpr size_t kMostShapesShown = 8;

bool is_valid_name(const std::string& name) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-' || c == '/' || c == '>';
  };
  return !name.empty() && (absl::ascii_isalnum(name[0]) || name[0] == '.') && std::ranges::all_of(name, is_allowed);
}

}  // namespace

std::string Output::name() const { return fmt::format("{}:{}", node->name(), index); }

Node::Node(Graph& graph, int id, NodeSpec spec) : graph_(graph), id_(id), spec_(std::move(spec)) { infer_outputs(); }

const std::string& Node::type() const { return spec_.op->name(); }

std::vector<Output> Node::outputs() {
  std::vector<Output> result;
  for (int index = 0; index < output_count(); ++index) result.push_back(output(index));
  return result;
}

const Attr& Node::attr(std::string_view name) const {
  const auto found = spec_.attrs.find(name);
  if (found == spec_.attrs.end()) throw invalid_argument("Node '{}' has no attribute '{}'", spec_.name, name);
  return found->second;
}

void Node::refine_shape(int index, const Shape& shape) {
  const auto lock = graph_.lock();
  outputs_[index].shape = merge(outputs_[index].shape, shape);
}

void Node::redefine(std::vector<Output> inputs, Attrs attrs) {
  const auto lock = graph_.lock();
  NodeSpec spec = spec_;
  spec.inputs = std::move(inputs);
  spec.attrs = std::move(attrs);
  Node changed(graph_, id_, std::move(spec));
  for (int i = 0; i < std::min(output_count(), changed.output_count()); ++i) changed.refine_shape(i, outputs_[i].shape);
  spec_.inputs = std::move(changed.spec_.inputs);
  spec_.attrs = std::move(changed.spec_.attrs);
  outputs_ = std::move(changed.outputs_);
}

void Node::infer_outputs() {
  std::vector<Shape> input_shapes;
  try {
    for (const Output& input : spec_.inputs) {
      if (!input) throw invalid_argument("An input is missing");
      if (&input.graph() != &graph_) throw invalid_argument("Input {} is from another graph", input.name());
    }
    for (const Node* input : spec_.control_inputs) {
      if (&input->graph() != &graph_) throw invalid_argument("Control input {} is from another graph", input->name());
    }
    complete_attrs(spec_);
    for (const auto& [def, dtype] : flatten(op().outputs(), spec_.attrs)) outputs_.push_back({dtype, def->is_ref});
    for (const Argument& argument : flatten(op().inputs(), spec_.attrs)) {
      const Output& input = spec_.inputs[input_shapes.size()];
      input_shapes.push_back(argument.def->is_handle ? value_shape(input) : input.shape());
    }
    Results<Shape> shapes =
        Inference(
            *this, input_shapes, [&](int i) { return partial_value(input(i)); }, Inference::Values::kPartial)
            .infer();
    for (int i = 0; i < output_count(); ++i) outputs_[i].shape = std::move(shapes[i]);
  } catch (Error& error) {
    error = blame(error, input_shapes);  // In place, to keep the exception's own type.
    throw;
  }
}

Error Node::blame(Error error, std::span<const Shape> input_shapes) const {
  std::string text = fmt::format("  in node '{}' ({})", name(), type());
  for (size_t i = 0; i < std::min(input_shapes.size(), kMostShapesShown); ++i) {
    text += (i == 0 ? " with input shapes " : ", ") + to_string(input_shapes[i]);
  }
  if (input_shapes.size() > kMostShapesShown) text += ", ...";
  if (!source_.empty()) text += "\n  defined at " + source_;
  return error.blame(name(), text);
}

struct Graph::State {
  std::recursive_mutex mutex;
  std::vector<std::unique_ptr<Node>> nodes;
  absl::flat_hash_map<std::string, Node*> by_name;
  absl::flat_hash_map<std::string, int> name_uses;  // By the name in lower case.
  std::map<uint64_t, Scope> scopes;                 // By thread.
  std::vector<std::shared_ptr<void>> owned;
  std::map<std::type_index, std::shared_ptr<void>> attachments;
  std::shared_ptr<const std::function<void(Node&)>> observer;
  bool is_finalized = false;
};

Graph::Graph() : state_(std::make_unique<State>()) {}
Graph::~Graph() = default;

std::unique_lock<std::recursive_mutex> Graph::lock() const { return std::unique_lock(state_->mutex); }

Node& Graph::add_node(NodeSpec spec) {
  auto held = lock();
  if (state_->is_finalized) throw failed_precondition("Graph is finalized and cannot be modified.");
  if (!is_valid_name(spec.name)) throw invalid_argument("'{}' is not a valid node name", spec.name);
  if (state_->by_name.contains(spec.name)) throw invalid_argument("Duplicate node name in graph: '{}'", spec.name);

  use_op_for_variants(spec);
  std::unique_ptr<Node> made(new Node(*this, size(), std::move(spec)));
  Node& node = *state_->nodes.emplace_back(std::move(made));
  state_->by_name.emplace(node.name(), &node);
  state_->name_uses.try_emplace(absl::AsciiStrToLower(node.name()), 1);
  const auto observer = state_->observer;
  held.unlock();
  if (observer) (*observer)(node);
  return node;
}

std::string Graph::unique_name(const std::string& name, bool mark_as_used) {
  const auto held = lock();
  auto& uses = state_->name_uses;
  const std::string key = absl::AsciiStrToLower(name);
  const auto found = uses.find(key);
  if (found == uses.end()) {
    if (mark_as_used) uses.emplace(key, 1);
    return name;
  }
  int number = found->second;
  while (uses.contains(fmt::format("{}_{}", key, number))) ++number;
  if (mark_as_used) {
    found->second = number + 1;
    uses.emplace(fmt::format("{}_{}", key, number), 1);
  }
  return fmt::format("{}_{}", name, number);
}

int Graph::size() const {
  const auto held = lock();
  return static_cast<int>(state_->nodes.size());
}

Node& Graph::node(int id) const {
  const auto held = lock();
  return *state_->nodes.at(id);
}

Node* Graph::find(std::string_view name) const {
  const auto held = lock();
  const auto found = state_->by_name.find(std::string(name));
  return found == state_->by_name.end() ? nullptr : found->second;
}

Scope& Graph::scope() {
  // Unlike a thread's id, this number never passes to a later thread.
  static std::atomic<uint64_t> threads;
  thread_local const uint64_t this_thread = ++threads;
  const auto held = lock();
  return state_->scopes[this_thread];
}

void Graph::keep(std::shared_ptr<void> object) {
  const auto held = lock();
  state_->owned.push_back(std::move(object));
}

void* Graph::attach(const std::type_info& type, std::shared_ptr<void> (*make)()) const {
  const auto held = lock();
  std::shared_ptr<void>& attachment = state_->attachments[type];
  if (!attachment) attachment = make();
  return attachment.get();
}

void Graph::set_observer(std::function<void(Node&)> observer) {
  auto shared = observer ? std::make_shared<const std::function<void(Node&)>>(std::move(observer)) : nullptr;
  const auto held = lock();
  state_->observer.swap(shared);
}

void Graph::set_finalized(bool finalized) {
  const auto held = lock();
  state_->is_finalized = finalized;
}

bool Graph::is_finalized() const {
  const auto held = lock();
  return state_->is_finalized;
}

}  // namespace tensormill
