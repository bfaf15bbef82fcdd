// Which device a node asks for, among those of its session. Any thread may call these.
#pragma once

#include <span>
#include <vector>

#include "runtime/environment.h"
#include "runtime/step_graph.h"

namespace tensormill {

// `preferred`, if it matches what the node asks for, or else the first device that does. A node that names another task
// of the cluster and no more gets that task's default device, if the session has met it.
Device& place(const Node& node, Device& preferred, const Environment& environment);

// The other tasks of the cluster that these nodes ask for.
std::vector<DeviceName> tasks_named_by(std::span<Node* const> nodes, const Environment& environment);

// Prints the device of each node that the session has not listed before, or has listed on another task. The caller
// holds the graph's lock.
void log_placement(const StepGraph& graph, std::vector<Node*> nodes, Environment& environment);

}  // namespace tensormill
