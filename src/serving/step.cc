#include "serving/step.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/file_confinement.h"
#include "graph/op_def.h"

namespace tensormill::serving {
namespace {

using Port = SignatureRunner::Port;

// Parts of the names of the stateful ops that only read, draw random numbers, or keep what lasts for one step.
constexpr std::array kHarmlessOps = {"Assert",          "CandidateSampler", "HashTable",      "LookupTableFind",
                                     "LookupTableSize", "Multinomial",      "Random",         "ResourceGather",
                                     "Stack",           "TensorArray",      "TruncatedNormal"};

// Apart from what its functions do.
bool changes_state(const Node& node) {
  switch (node.op().role()) {
    case Role::kAssign:
    case Role::kUpdate:
    case Role::kDestroy: return true;
    case Role::kCompute:
      return node.op().is_stateful() && (node.type().find("Queue") != std::string::npos ||
                                         std::ranges::none_of(kHarmlessOps, [&](const char* part) {
                                           return node.type().find(part) != std::string::npos;
                                         }));
    default: return false;
  }
}

bool changes_state(const SignatureRunner& runner) {
  std::vector<const Node*> pending;
  std::set<const Node*> seen;
  const auto visit = [&](const Node* node) {
    if (seen.insert(node).second) pending.push_back(node);
  };
  for (const Port& port : runner.inputs()) {
    if (port.tensor.node->output_count() == 1) seen.insert(port.tensor.node);
  }
  for (const Port& port : runner.outputs()) visit(port.tensor.node);
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (changes_state(node)) return true;
    for (const Output& input : node.inputs()) visit(input.node);
    std::ranges::for_each(node.control_inputs(), visit);
    for (const auto& [name, attr] : node.attrs()) {
      if (attr.kind() != Attr::Kind::kFunction) continue;
      for (const Output& result : attr.as<const Function*>()->results) visit(result.node);
      std::ranges::for_each(attr.as<const Function*>()->targets, visit);
    }
  }
  return false;
}

bool have_free_rows(const std::vector<Port>& ports) {
  return !ports.empty() && std::ranges::all_of(ports, [](const Port& port) {
    const Shape& shape = port.tensor.shape();
    return shape.rank() != 0 && shape[0] == kUnknown;
  });
}

}  // namespace

Step::Step(SignatureRunner runner, std::shared_ptr<FileStore> files)
    : files_(std::move(files)),
      runner_(std::move(runner)),
      is_repeatable_(!changes_state(runner_)),
      is_batchable_(is_repeatable_ && have_free_rows(runner_.inputs()) && have_free_rows(runner_.outputs())) {}

std::vector<Tensor> Step::run(std::span<const Tensor> inputs, Clock::time_point deadline,
                              IsAbandoned is_abandoned) const {
  RunOptions options{.is_interrupted = std::move(is_abandoned)};
  if (deadline != Clock::time_point::max()) {
    options.timeout = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (options.timeout.count() <= 0) throw deadline_exceeded("The deadline passed before the step began");
  }
  const FileConfinement confinement(files_.get());
  return runner_.run(inputs, options);
}

}  // namespace tensormill::serving
