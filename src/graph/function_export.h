// Writes part of a graph as a stored function. Any thread may call it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tensorflow {
class FunctionDefLibrary;
}  // namespace tensorflow

namespace tensormill {

struct FunctionOutline {
  std::string name;
  std::string description;

  // The body. By default, every node but those of the inputs.
  std::optional<std::vector<Node*>> nodes;

  std::vector<Output> inputs;
  std::vector<Output> outputs;
  std::vector<Node*> control_outputs;

  // One for each, or none to name them after their nodes.
  std::vector<std::string> output_names;
  std::vector<std::string> control_output_names;
};

// Replaces `library` with the functions that the body's loops and other nodes name, and last the function itself.
// Throws kInvalidArgument if the body reads a tensor that is neither its own nor an input.
void export_function(const Graph& graph, const FunctionOutline& outline, tensorflow::FunctionDefLibrary& library);

}  // namespace tensormill
