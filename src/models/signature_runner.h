// Calls one signature of a model by the names of its inputs and outputs. It is planned once, and keeps its session
// alive. Any thread may call it, and calls may overlap.
//
// A sparse tensor `x` goes by three names: `x/indices`, `x/values` and `x/dense_shape`. The parts of a composite one
// are `x/0`, `x/1` and so on.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "models/meta_graph.h"
#include "runtime/session.h"

namespace tensormill {

using NamedTensors = std::map<std::string, Tensor>;

class SignatureRunner {
 public:
  // A dense input or output.
  struct Port {
    std::string name;
    Output tensor;  // Which has the dtype and the static shape.
    Tensor default_value;
  };

  // `session` runs `graph`. It gives the named outputs, or else all of them.
  SignatureRunner(std::shared_ptr<Session> session, Graph& graph, const SignatureDef& signature,
                  const std::vector<std::string>& outputs = {});

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

  // An input that is missing, unknown, or of the wrong dtype or shape is kInvalidArgument, which names it.
  NamedTensors operator()(const NamedTensors& inputs, const RunOptions& options = {}) const;

  // What that call would feed, checked, in the order of inputs().
  std::vector<Tensor> ordered(const NamedTensors& inputs) const;

  // The call, in the order of inputs() and outputs().
  std::vector<Tensor> run(std::span<const Tensor> inputs, const RunOptions& options = {}) const;

 private:
  std::vector<Tensor> run_checked(std::span<const Tensor> inputs, const RunOptions& options) const;

  std::shared_ptr<Session> session_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<size_t> fed_inputs_;  // Of several inputs that name one tensor, the last is fed, as from a dict of feeds.
  std::shared_ptr<const Plan> plan_;
};

// These take "node:1", or "node" for its first output, and throw kNotFound if the graph has none.
Output tensor_named(Graph& graph, const std::string& name);
Node& node_named(Graph& graph, const std::string& name);

}  // namespace tensormill
