// An operation in the making. Its setters have no status, so it keeps their first error until it is added to a graph.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "c_api/graphs.h"

namespace tensorflow {
class NodeDef;
}  // namespace tensorflow

struct TF_OperationDescription {
  // What stands for one input of the op's signature.
  struct Input {
    std::vector<TF_Output> tensors;
    bool is_list = false;
  };

  TF_Graph* graph = nullptr;
  std::shared_ptr<tensorflow::NodeDef> def;  // Without inputs.
  std::vector<Input> inputs;
  std::vector<TF_Operation*> control_inputs;
  const tensormill::Node* colocation_leader = nullptr;
  std::optional<tensormill::Error> error;
};

namespace tensormill::c_api {

// Gives the description's NodeDef the attributes that its lists imply, and adds the node.
Node& add_described_node(const TF_OperationDescription& description);

}  // namespace tensormill::c_api
