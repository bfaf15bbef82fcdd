#include "c_api/graphs.h"

#include <algorithm>

#include "c_api/tensors.h"
#include "graph/arguments.h"
#include "graph/scope.h"
#include "graph/static_value.h"

namespace tensormill::c_api {
namespace {

constexpr int kReferenceOffset = 100;  // From a tensorflow.DataType to that of a reference to it.
constexpr int kControl = -1;

TF_DataType data_type(DType dtype, bool is_ref) {
  return static_cast<TF_DataType>(static_cast<int>(dtype) + (is_ref ? kReferenceOffset : 0));
}

// The nodes of a loop's functions share the graph, but are none of its operations.
bool is_operation(const Node& node) { return enclosing_function(node.context()) == nullptr; }

// The graph's edges by where they start. It is made again when the graph has grown.
class Consumers {
 public:
  // Those of one output, or with kControl those of the node.
  static std::vector<TF_Input> of(const Node& node, int index) {
    const auto lock = node.graph().lock();
    auto& consumers = node.graph().attachment<Consumers>();
    consumers.update(node.graph());
    std::vector<TF_Input> inputs;
    for (const Edge& edge : consumers.edges_[node.id()]) {
      if (edge.from == index) inputs.push_back(edge.to);
    }
    return inputs;
  }

 private:
  struct Edge {
    int from;
    TF_Input to;
  };

  void update(const Graph& graph) {
    if (std::ssize(edges_) == graph.size()) return;
    std::vector<std::vector<Edge>> edges(graph.size());
    for (int id = 0; id < graph.size(); ++id) {
      Node& node = graph.node(id);
      int index = 0;
      for (const Output& input : node.inputs())
        edges[input.node->id()].push_back({input.index, {to_c(&node), index++}});
      for (const Node* input : node.control_inputs()) edges[input->id()].push_back({kControl, {to_c(&node), kControl}});
    }
    edges_ = std::move(edges);
  }

  std::vector<std::vector<Edge>> edges_;
};

// Writes as many as there is room for, and gives how many there are.
template <typename Item, typename Out, typename Convert>
int copy_up_to(const std::vector<Item>& items, Out* out, int capacity, Convert convert) {
  const std::span<Out> room = array_of(out, capacity, "array to fill");
  for (size_t i = 0; i < std::min(items.size(), room.size()); ++i) room[i] = convert(items[i]);
  return static_cast<int>(items.size());
}

// What `read` gives of the operation's node, under the graph's lock: a loop gains inputs when it is differentiated.
template <typename Read>
auto read_node(const TF_Operation* op, TF_Status* status, Read read) {
  return guarded(status, [&] {
    Node& node = node_of(op);
    const auto lock = node.graph().lock();
    return read(node);
  });
}

int list_length(const Node& node, const std::vector<ArgDef>& args, const char* argument) {
  const std::string name = text_of(argument, "argument's name");
  const auto arg = std::ranges::find(args, name, &ArgDef::name);
  if (arg == args.end()) throw invalid_argument("{} has no such argument as '{}'", node.type(), name);
  return static_cast<int>(std::ranges::count(flatten(args, node.attrs()), &*arg, &Argument::def));
}

Shape shape_in(TF_Graph* graph, TF_Output output) {
  const auto lock = required(graph, "graph").lock();
  return output_of(*graph, output).shape();
}

}  // namespace

Node& node_of(const TF_Operation* op) {
  if (op == nullptr) throw_null("operation");
  return *reinterpret_cast<Node*>(const_cast<TF_Operation*>(op));
}

Node& node_of(const Graph& graph, const TF_Operation* op) {
  Node& node = node_of(op);
  if (&node.graph() != &graph) throw invalid_argument("Operation '{}' is of another graph", node.name());
  return node;
}

Output output_of(TF_Output output) {
  Node& node = node_of(output.oper);
  if (output.index < 0 || output.index >= node.output_count()) {
    throw invalid_argument("Operation '{}' has {} outputs, so none at index {}", node.name(), node.output_count(),
                           output.index);
  }
  return node.output(output.index);
}

Output output_of(const Graph& graph, TF_Output output) {
  node_of(graph, output.oper);
  return output_of(output);
}

std::vector<Node*> nodes_of(const Graph& graph, const TF_Operation* const* ops, int count, const char* what) {
  std::vector<Node*> nodes;
  for (const TF_Operation* op : array_of(ops, count, what)) nodes.push_back(&node_of(graph, op));
  return nodes;
}

std::vector<Output> outputs_of(const Graph& graph, const TF_Output* outputs, int count, const char* what) {
  std::vector<Output> checked;
  for (const TF_Output output : array_of(outputs, count, what)) checked.push_back(output_of(graph, output));
  return checked;
}

}  // namespace tensormill::c_api

using namespace tensormill;
using namespace tensormill::c_api;

TF_Graph* TF_NewGraph() {
  return or_zero([] {
    const auto graph = std::make_shared<TF_Graph>();
    graph->callers_share = graph;
    return graph.get();
  });
}

void TF_DeleteGraph(TF_Graph* graph) {
  if (graph != nullptr) std::exchange(graph->callers_share, nullptr);
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  return or_zero([&] {
    Node* const node = required(graph, "graph").find(text_of(name, "name"));
    return node != nullptr && is_operation(*node) ? to_c(node) : nullptr;
  });
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  return or_zero([&]() -> TF_Operation* {
    for (size_t& next = required(position, "position"); next < required(graph, "graph").size();) {
      if (Node& node = graph->node(static_cast<int>(next++)); is_operation(node)) return to_c(&node);
    }
    return nullptr;
  });
}

int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status) {
  int rank = kUnknown;
  guarded(status, [&] { rank = shape_in(graph, output).rank(); });
  return rank;
}

void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int rank, TF_Status* status) {
  guarded(status, [&] {
    const Shape shape = shape_in(graph, output);
    if (rank != shape.rank()) {
      throw invalid_argument("{} has rank {}, not {}", output_of(output).name(), shape.rank(), rank);
    }
    if (rank > 0) std::ranges::copy(shape.dims(), array_of(dims, rank, "extents").begin());
  });
}

void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int rank, TF_Status* status) {
  guarded(status, [&] {
    output_of(required(graph, "graph"), output).node->refine_shape(output.index, shape_from(dims, rank));
  });
}

unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result, TF_Status* status) {
  return guarded(status, [&] {
    required(result, "result") = nullptr;
    if (Tensor value = static_value(output_of(required(graph, "graph"), output))) *result = to_c(value).release();
    return *result != nullptr;
  });
}

const char* TF_OperationName(TF_Operation* op) { return op != nullptr ? node_of(op).name().c_str() : nullptr; }
const char* TF_OperationOpType(TF_Operation* op) { return op != nullptr ? node_of(op).type().c_str() : nullptr; }
const char* TF_OperationDevice(TF_Operation* op) { return op != nullptr ? node_of(op).device().c_str() : nullptr; }

int TF_OperationNumInputs(TF_Operation* op) {
  return read_node(op, nullptr, [](Node& node) { return static_cast<int>(node.inputs().size()); });
}

int TF_OperationNumOutputs(TF_Operation* op) {
  return read_node(op, nullptr, [](Node& node) { return node.output_count(); });
}

TF_DataType TF_OperationInputType(TF_Input input) {
  return read_node(input.oper, nullptr, [&](Node& node) {
    const Argument argument = flatten(node.op().inputs(), node.attrs()).at(input.index);
    return data_type(argument.dtype, argument.def->is_ref);
  });
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  return read_node(output.oper, nullptr, [&](Node&) {
    const Output checked = output_of(output);
    return data_type(checked.dtype(), checked.is_ref());
  });
}

int TF_OperationInputListLength(TF_Operation* op, const char* argument, TF_Status* status) {
  int length = -1;
  read_node(op, status, [&](Node& node) { length = list_length(node, node.op().inputs(), argument); });
  return length;
}

int TF_OperationOutputListLength(TF_Operation* op, const char* argument, TF_Status* status) {
  int length = -1;
  read_node(op, status, [&](Node& node) { length = list_length(node, node.op().outputs(), argument); });
  return length;
}

TF_Output TF_OperationInput(TF_Input input) {
  return read_node(input.oper, nullptr, [&](Node& node) { return to_c(node.inputs().at(input.index)); });
}

void TF_OperationAllInputs(TF_Operation* op, TF_Output* inputs, int capacity) {
  read_node(op, nullptr,
            [&](Node& node) { copy_up_to(node.inputs(), inputs, capacity, [](Output input) { return to_c(input); }); });
}

int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int capacity) {
  return read_node(output.oper, nullptr, [&](Node& node) {
    return copy_up_to(Consumers::of(node, output_of(output).index), consumers, capacity, std::identity());
  });
}

int TF_OperationGetControlInputs(TF_Operation* op, TF_Operation** inputs, int capacity) {
  return read_node(op, nullptr, [&](Node& node) {
    return copy_up_to(node.control_inputs(), inputs, capacity, [](Node* input) { return to_c(input); });
  });
}

int TF_OperationGetControlOutputs(TF_Operation* op, TF_Operation** outputs, int capacity) {
  return read_node(op, nullptr, [&](Node& node) {
    return copy_up_to(Consumers::of(node, kControl), outputs, capacity, [](TF_Input input) { return input.oper; });
  });
}

int TF_OperationOutputNumConsumers(TF_Output output) { return TF_OperationOutputConsumers(output, nullptr, 0); }
int TF_OperationNumControlInputs(TF_Operation* op) { return TF_OperationGetControlInputs(op, nullptr, 0); }
int TF_OperationNumControlOutputs(TF_Operation* op) { return TF_OperationGetControlOutputs(op, nullptr, 0); }
