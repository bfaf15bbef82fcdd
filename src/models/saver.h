// Adds the nodes that save and restore variables, and runs them. Any thread may call these.
#pragma once

#include <map>
#include <string>

#include "graph/graph.h"
#include "models/meta_graph.h"
#include "runtime/session.h"

namespace tensormill {

// Reference or resource variables, by their names in a checkpoint.
using NamedVariables = std::map<std::string, Node*>;

bool is_variable(const Node& node);

// Every variable of the graph, under its node's name.
NamedVariables variables_of(const Graph& graph);

// A tensor with the variable's value. For a resource variable it adds a node that reads it, if it finds none.
Output value_of(Node& variable);

// Adds the nodes under the name scope "save". There must be a variable.
SaverDef add_saver(Graph& graph, const NamedVariables& variables);

// `session` runs `graph`, and `prefix` is the checkpoint's.
void save_variables(Session& session, Graph& graph, const SaverDef& saver, const std::string& prefix);
void restore_variables(Session& session, Graph& graph, const SaverDef& saver, const std::string& prefix);

// For a graph without a saver: adds one for those of the variables that the checkpoint has, and restores them.
void restore_namesakes(Session& session, Graph& graph, NamedVariables variables, const std::string& prefix);

}  // namespace tensormill
