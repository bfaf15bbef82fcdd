// Cuts a GraphDef message down to what some of its nodes need.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tensorflow {
class GraphDef;
}  // namespace tensorflow

namespace tensormill {

// "node", for the inputs "node", "node:1", "node:output:1" and "^node".
std::string_view node_of_input(std::string_view input);

// Keeps the named nodes, their inputs, the nodes that they are colocated with, and the functions that those reach.
// Throws kNotFound for a name that the graph lacks.
void keep_sub_graph(tensorflow::GraphDef& graph, const std::vector<std::string>& nodes);

}  // namespace tensormill
