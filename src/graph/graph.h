// A dataflow graph, in the form of TensorFlow's GraphDef. It owns its nodes, which never move and are never removed.
//
// Any thread may add nodes while sessions run. A thread that changes a node, or walks the graph while another may
// change one, holds Graph::lock().
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

#include "base/error.h"
#include "graph/attrs.h"

namespace tensormill {

class FlowContext;
class Graph;
class Node;
class OpDef;
struct Scope;

// One output of a node: what Python calls a Tensor.
struct Output {
  Node* node = nullptr;  // None for no output at all, which is false as a condition.
  int index = 0;

  explicit operator bool() const { return node != nullptr; }
  Graph& graph() const;
  DType dtype() const;
  const Shape& shape() const;
  bool is_ref() const;  // Whether it is a variable that can be assigned.
  std::string name() const;

  bool operator==(const Output&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Output& output) {
    return Hash::combine(std::move(hash), output.node, output.index);
  }
};

// A computation that a node such as While runs. Its nodes belong to the same graph, in a FlowContext of their own,
// and depend on nothing outside it.
struct Function {
  std::string name;
  std::vector<Output> arguments;  // Outputs of _Arg nodes.
  std::vector<Output> results;
  std::vector<Node*> targets;  // Run for their effects.
};

// All that describes a node.
struct NodeSpec {
  const OpDef* op = nullptr;
  std::string name;
  std::vector<Output> inputs;  // Lists are flattened.
  std::vector<Node*> control_inputs;
  Attrs attrs;  // Those with defaults, and those that the inputs imply, may be left out.
  std::string device;
  FlowContext* context = nullptr;  // The innermost branch or loop that the node is in.
};

class Node {
 public:
  Graph& graph() const { return graph_; }
  int id() const { return id_; }  // Its place in the order of creation.
  const NodeSpec& spec() const { return spec_; }
  const OpDef& op() const { return *spec_.op; }
  const std::string& type() const;
  const std::string& name() const { return spec_.name; }
  const std::string& device() const { return spec_.device; }
  FlowContext* context() const { return spec_.context; }

  const std::vector<Output>& inputs() const { return spec_.inputs; }
  Output input(int index) const { return spec_.inputs[index]; }
  const std::vector<Node*>& control_inputs() const { return spec_.control_inputs; }
  int output_count() const { return static_cast<int>(outputs_.size()); }
  Output output(int index) { return {this, index}; }
  std::vector<Output> outputs();
  DType output_dtype(int index) const { return outputs_[index].dtype; }
  bool output_is_ref(int index) const { return outputs_[index].is_ref; }

  const Attrs& attrs() const { return spec_.attrs; }
  const Attr& attr(std::string_view name) const;
  template <typename T>
  const T& attr(std::string_view name) const {
    return attr(name).as<T>();
  }

  // Where the user's program made it, such as "train.py:12".
  const std::string& source() const { return source_; }
  void set_source(std::string source) { source_ = std::move(source); }
  void set_device(std::string device) { spec_.device = std::move(device); }

  // Adds to what is known of an output's shape. Throws on a contradiction.
  void refine_shape(int index, const Shape& shape);

  // Gives the node other inputs and attributes, and infers its outputs again. Existing outputs must keep their meaning,
  // since plans are not made again: it is for a loop that gains variables.
  void redefine(std::vector<Output> inputs, Attrs attrs);

  // `error`, naming this node, the shapes of its inputs if given, and the user's line.
  Error blame(Error error, std::span<const Shape> input_shapes = {}) const;

 private:
  friend class Graph;
  friend struct Output;

  struct OutputType {
    DType dtype;
    bool is_ref;
    Shape shape;
  };

  Node(Graph& graph, int id, NodeSpec spec);
  void infer_outputs();

  Graph& graph_;
  int id_;
  NodeSpec spec_;
  std::vector<OutputType> outputs_;
  std::string source_;
};

class Graph {
 public:
  Graph();
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // Adds exactly this node, once its attributes, dtypes and shapes are checked. Most callers want create_node(), in
  // graph/scope.h, which names it and applies the thread's scope.
  Node& add_node(NodeSpec spec);

  // `name`, or the first of name_1, name_2, ... that is free. As in TensorFlow, case makes no difference.
  std::string unique_name(const std::string& name, bool mark_as_used = true);

  int size() const;
  Node& node(int id) const;
  Node* find(std::string_view name) const;

  // The calling thread's scope for this graph.
  Scope& scope();

  // Keeps something, such as a Function or a FlowContext, for as long as the graph lives.
  template <typename T, typename... Args>
  T& own(Args&&... args) {
    auto object = std::make_shared<T>(std::forward<Args>(args)...);
    keep(object);
    return *object;
  }

  // The graph's one T, such as its FunctionLibrary, which is made on first use.
  template <typename T>
  T& attachment() const {
    return *static_cast<T*>(attach(typeid(T), []() -> std::shared_ptr<void> { return std::make_shared<T>(); }));
  }

  // Called for each new node, under no lock. A client records the user's line and applies device functions in it.
  void set_observer(std::function<void(Node&)> observer);

  // From now on adding a node is an error, or again is not.
  void set_finalized(bool finalized);
  bool is_finalized() const;

  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() const;

 private:
  struct State;

  void keep(std::shared_ptr<void> object);
  void* attach(const std::type_info& type, std::shared_ptr<void> (*make)()) const;

  std::unique_ptr<State> state_;
};

inline Graph& Output::graph() const { return node->graph(); }
inline DType Output::dtype() const { return node->output_dtype(index); }
inline const Shape& Output::shape() const { return node->outputs_[index].shape; }
inline bool Output::is_ref() const { return node->output_is_ref(index); }

}  // namespace tensormill
