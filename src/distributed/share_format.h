// A share of a plan as a message. The task that gets it plans nothing, and sees only the nodes that it runs, each with
// placeholders for inputs. So a parameter server holds nothing of its workers' models.
#pragma once

#include "distributed/values.h"
#include "runtime/plan.h"

namespace tensormill::wire {
class Share;
}

namespace tensormill::distributed {

// It takes the graph's lock.
void write_share(const Plan& plan, const ValueWriter& values, wire::Share& share);

// Adds the nodes that `graph` lacks. The plan refers to it, and to the environment.
Plan read_share(const wire::Share& share, const ValueReader& values, Graph& graph, Environment& environment);

// The graph whose nodes a share has.
const Graph& graph_of(const Plan& plan);

}  // namespace tensormill::distributed
