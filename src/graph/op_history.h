// How TensorFlow's ops have changed, so that graphs pass between Tensormill and any version of it.
#pragma once

#include <string_view>

#include "graph/graph.h"

namespace tensormill {

// The op that does the work of a retired one, with the same inputs and attributes; or else the op itself. Where the
// retired one took or gave a handle as a string reference, its successor has a resource.
std::string_view current_name(std::string_view op);

// Whether an attribute only advises TensorFlow how to run a node, whatever its value.
bool is_advice(std::string_view attr);

// Whether an attribute came after TensorFlow 1.14 and has its default. A graph that leaves it out opens there too.
bool is_later_default(const Node& node, std::string_view attr);

}  // namespace tensormill
