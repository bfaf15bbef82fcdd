// Which nodes must stay together. Colocating gives a node its leader's device, and that says all there is to say unless
// the device leaves the task open. Those cases are kept here, for the placer. Any thread may call these.
#pragma once

#include "graph/graph.h"

namespace tensormill {

void note_colocation(const Node& node, const Node& leader);

// The node that this one was colocated with, or else itself if others were colocated with it, or else null.
const Node* colocation_leader(const Node& node);

}  // namespace tensormill
