#pragma once

#include <vector>

#include "graph/graph.h"

namespace tensormill {

// Calls `add` for a node, after doing so for the ancestors that it needs. `add` must put the node among `added`, and
// its outputs among `known`, where the feeds are from the start.
//
// It has a stack of its own, since an unrolled network is deeper than the thread's.
void add_after_ancestors(Node& root, const auto& added, const auto& known, const auto& needs_input, const auto& add) {
  for (std::vector pending{&root}; !pending.empty();) {
    Node& node = *pending.back();
    if (!added.contains(&node)) {
      for (int i = 0; i < std::ssize(node.inputs()); ++i) {
        if (needs_input(node, i) && !known.contains(node.input(i))) pending.push_back(node.input(i).node);
      }
      for (Node* control : node.control_inputs()) {
        if (!added.contains(control)) pending.push_back(control);
      }
      if (pending.back() != &node) continue;
      add(node);
    }
    pending.pop_back();
  }
}

}  // namespace tensormill
