#include "models/signature_runner.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "graph/tensor_name.h"

namespace tensormill {
namespace {

using Port = SignatureRunner::Port;

void add_ports(Graph& graph, const std::string& name, const TensorInfo& info, std::vector<Port>& ports) {
  for (const auto& [part, dense] : dense_parts(name, info)) ports.push_back({part, tensor_named(graph, dense.name)});
}

std::string names_of(const std::vector<Port>& ports) {
  return absl::StrJoin(ports, ", ", [](std::string* text, const Port& port) { *text += port.name; });
}

void check_input(const Port& port, const Tensor& value) {
  if (!value) throw invalid_argument("The input '{}' is missing", port.name);
  if (value.dtype() != port.tensor.dtype()) {
    throw invalid_argument("The input '{}' must be {}, not {}", port.name, to_string(port.tensor.dtype()),
                           to_string(value.dtype()));
  }
  if (!port.tensor.shape().admits(value.dims())) {
    throw invalid_argument("The input '{}' must have shape {}, not {}", port.name, to_string(port.tensor.shape()),
                           to_string(value.dims()));
  }
}

}  // namespace

SignatureRunner::SignatureRunner(std::shared_ptr<Session> session, Graph& graph, const SignatureDef& signature,
                                 const std::vector<std::string>& outputs)
    : session_(std::move(session)) {
  for (const auto& [name, info] : signature.inputs) add_ports(graph, name, info, inputs_);
  for (Port& port : inputs_) {
    if (signature.defaults.contains(port.name)) port.default_value = signature.defaults.at(port.name);
  }

  for (const std::string& name : outputs) {
    if (std::ranges::count(outputs, name) > 1) throw invalid_argument("The output '{}' is asked for twice", name);
    if (!signature.outputs.contains(name)) {
      const auto key = [](std::string* text, const auto& entry) { *text += entry.first; };
      throw invalid_argument("The signature has no output '{}'. It has [{}]", name,
                             absl::StrJoin(signature.outputs, ", ", key));
    }
    add_ports(graph, name, signature.outputs.at(name), outputs_);
  }
  if (outputs.empty()) {
    for (const auto& [name, info] : signature.outputs) add_ports(graph, name, info, outputs_);
  }

  Signature step;
  for (auto port = inputs_.begin(); port != inputs_.end(); ++port) {
    if (std::ranges::find(port + 1, inputs_.end(), port->tensor, &Port::tensor) != inputs_.end()) continue;
    fed_inputs_.push_back(port - inputs_.begin());
    step.feeds.push_back(port->tensor);
  }
  for (const Port& port : outputs_) step.fetches.push_back(port.tensor);
  plan_ = session_->prepare(step);
}

std::vector<Tensor> SignatureRunner::ordered(const NamedTensors& inputs) const {
  for (const auto& [name, value] : inputs) {
    if (std::ranges::find(inputs_, name, &Port::name) == inputs_.end()) {
      throw invalid_argument("The signature has no input '{}'. It has [{}]", name, names_of(inputs_));
    }
  }
  std::vector<Tensor> feeds;
  feeds.reserve(inputs_.size());
  for (const Port& port : inputs_) {
    const auto found = inputs.find(port.name);
    feeds.push_back(found == inputs.end() ? port.default_value : found->second);
    check_input(port, feeds.back());
  }
  return feeds;
}

NamedTensors SignatureRunner::operator()(const NamedTensors& inputs, const RunOptions& options) const {
  std::vector<Tensor> results = run_checked(ordered(inputs), options);
  NamedTensors named;
  for (size_t i = 0; i < results.size(); ++i) named.emplace(outputs_[i].name, std::move(results[i]));
  return named;
}

std::vector<Tensor> SignatureRunner::run(std::span<const Tensor> inputs, const RunOptions& options) const {
  if (inputs.size() != inputs_.size()) {
    throw invalid_argument("The signature takes [{}], but got {} inputs", names_of(inputs_), inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) check_input(inputs_[i], inputs[i]);
  return run_checked(inputs, options);
}

std::vector<Tensor> SignatureRunner::run_checked(std::span<const Tensor> inputs, const RunOptions& options) const {
  if (fed_inputs_.size() == inputs.size()) return session_->run(*plan_, inputs, options);
  std::vector<Tensor> feeds;
  feeds.reserve(fed_inputs_.size());
  for (const size_t index : fed_inputs_) feeds.push_back(inputs[index]);
  return session_->run(*plan_, feeds, options);
}

Node& node_named(Graph& graph, const std::string& name) {
  Node* node = graph.find(TensorName::parse(name).node);
  if (node == nullptr) throw not_found("The graph has no node for '{}'", name);
  return *node;
}

Output tensor_named(Graph& graph, const std::string& name) {
  Node& node = node_named(graph, name);
  const int index = TensorName::parse(name).index;
  if (index < 0 || index >= node.output_count()) {
    throw not_found("The graph has no tensor '{}': its node has {} outputs", name, node.output_count());
  }
  return node.output(index);
}

}  // namespace tensormill
