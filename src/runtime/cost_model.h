// What the vertices of a step cost, in seconds and bytes. Costs follow from shapes and nominal rates, and never from a
// clock, so that a program is placed the same way each time that it runs.
#pragma once

#include <vector>

#include "runtime/measured_shapes.h"
#include "runtime/step_graph.h"

namespace tensormill {

inline constexpr double kLatencySeconds = 1e-4;  // Of a message between two tasks.

// For which a transfer occupies each of its two tasks.
inline double seconds_to_send(double bytes) { return bytes / 1e9; }

// Whether it is a matrix product or a convolution, whose work can far exceed the size of its operands.
bool is_product(const Vertex& vertex);

// A step as the values that pass between its vertices. Each output that is read is one, and so is each variable.
struct StepCosts {
  struct Value {
    int producer = kNoVertex;  // None for a variable.
    const Variable* variable = nullptr;
    double bytes = 0;
    bool is_fetched = false;
    std::vector<int> readers;  // Each once, in order.
  };

  struct Work {
    std::vector<int> reads;  // Values, each once. Small constants, which travel with the plan, are left out.
    std::vector<int> results;
    double seconds = 0;
    bool is_sized = true;  // Otherwise a shape is unknown, and its costs are too low.
  };

  // The graph is as pruning leaves it, with each vertex after its dependencies.
  StepCosts(const StepGraph& graph, const MeasuredShapes& measured);

  std::vector<Value> values;
  std::vector<Work> work;  // For each vertex.
};

}  // namespace tensormill
