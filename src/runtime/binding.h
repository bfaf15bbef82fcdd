// A region's ops, and what they become for one set of input shapes.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "graph/op_def.h"
#include "runtime/environment.h"

namespace tensormill {

// Ops in order, over numbered registers. A variable's register holds its current value, so a write replaces it.
struct Recipe {
  struct Input {
    int reg;
    Variable* variable = nullptr;
    bool is_known = false;   // Its elements decide a shape, so it is bound as a constant.
    bool is_spare = false;   // A kernel or a transfer made it for this region alone, so a variable may take it over.
    bool is_steady = false;  // It is a variable that the plan does not write, or weights that a loop leaves alone.
  };

  struct Argument {
    int reg;
    ArgDef::Use use;
    bool is_reference;
  };

  struct Op {
    const Node* node;
    bool is_snapshot = false;  // Then it gives its one input, and the node is only there to be blamed.
    std::vector<Argument> inputs;
    int first_output = 0;

    int output_count() const { return is_snapshot ? 1 : node->output_count(); }
  };

  struct Output {
    int reg;
    int op;
    bool is_for_host = false;  // Nothing else reads it.
  };

  // A loop variable: the input whose own memory takes a register's final value.
  struct Carry {
    int input;
    int reg;
  };

  Device* device = nullptr;
  int register_count = 0;
  std::vector<Input> inputs;
  std::vector<std::pair<int, Tensor>> constants;
  std::vector<Op> ops;
  std::vector<Output> outputs;
  std::vector<Carry> carries;
};

// Immutable. The executable takes the inputs that `arguments` names and then each draw's position, and gives the
// results that are computed.
struct Binding {
  struct Draw {
    RandomStream* stream;
    int64_t blocks;
  };

  // One for each output of the recipe, and then one for each variable that gets a new tensor.
  struct Result {
    DType dtype;
    Dims dims;
    int op;
    DeviceMemory* memory = nullptr;  // Where it must be, if it is computed or is for a variable.
    Variable* variable = nullptr;
    int forwarded_input = -1;  // If it is an input under other extents.
    Tensor constant;           // If it is known already.

    bool is_computed() const { return forwarded_input < 0 && !constant; }
  };

  std::unique_ptr<const Executable> executable;   // Null if the recipe has carries, but cannot run in place.
  std::unique_ptr<const Executable> host_checks;  // If not null, it runs first, on the same inputs.
  std::vector<int> arguments;
  std::vector<Draw> draws;
  std::vector<Result> results;
  std::vector<Variable*> updated;  // In place.
};

// Checks and lowers each op, and compiles the program. An input is null for an uninitialised variable. A
// steady input that is no variable has its revision in `revisions`, at its own index.
std::shared_ptr<const Binding> bind_region(const Recipe& recipe, std::span<const Tensor* const> inputs,
                                           std::span<const ir::Revision> revisions, Environment& environment);

}  // namespace tensormill
