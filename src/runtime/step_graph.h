// The part of a graph that one step runs, in the form that planning works on. Aliases, Switch among them, are gone: a
// consumer reads the original value, and waits for a gate that stands for the path it came by.
//
// A vertex is dead, and does not run, if any of its inputs or controls is. Branches and merges are the exceptions.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/op_def.h"
#include "runtime/variable.h"

namespace tensormill {

struct LoopPlan;

inline constexpr int kNoVertex = -1;

// An output of a vertex; or a variable, with whatever value it has when its consumer runs.
struct Source {
  int vertex = kNoVertex;
  int index = 0;
  Variable* variable = nullptr;
  int read_at = kNoVertex;  // Until variables are ordered: the gate, if any, where the variable's value is taken.

  bool operator==(const Source&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Source& source) {
    return Hash::combine(std::move(hash), source.vertex, source.index, source.variable, source.read_at);
  }
};

struct Vertex {
  enum class Kind : uint8_t {
    // There from the start.
    kFeed,
    kConstant,
    // Compiled into regions.
    kGate,      // Does nothing.
    kLowered,   // An op with a lowering.
    kSnapshot,  // Gives the value that a variable has now.
    // Each a task of its own.
    kKernel,
    kBlockingKernel,
    kBranch,  // Also dead unless its input equals `taken_if`.
    kMerge,   // Gives the first input whose own control is live, and is dead only if none is.
    kLoop,
    kSend,
    kRecv,
  };

  struct Input {
    Source source;
    ArgDef::Use use = ArgDef::Use::kElements;
    bool is_reference = false;  // It must be the variable itself: no snapshot will do.
  };

  Kind kind = Kind::kGate;
  Node* node = nullptr;  // Its own, or the one to blame.
  Device* device = nullptr;
  std::vector<Input> inputs;
  std::vector<int> controls;
  std::vector<int> after;  // It waits for these, dead or alive.
  std::vector<Variable*> writes;
  bool taken_if = false;
  std::shared_ptr<const LoopPlan> loop;
  Tensor constant;
  const OpDef::Kernel* kernel = nullptr;
  std::vector<bool> held;   // For a holding kernel, the inputs that stay where they are.
  bool is_hoisted = false;  // In a loop's body: every iteration would get the same results.

  bool is_given() const { return kind <= Kind::kConstant; }
  bool is_compiled() const { return !is_given() && kind <= Kind::kSnapshot; }
  bool is_compiled_for_gpu() const;
  bool may_block() const;
};

bool are_in_one_task(const Device& a, const Device& b);

// Whether work on one device takes another's tensors and variables as they are, fetching the elements that it needs.
bool reads_directly(const Device& reader, const Device& owner);

struct StepGraph {
  struct Fetch {
    Source source;
    int gate = kNoVertex;  // The fetch is dead if this is.
    Output output;
  };

  std::vector<Vertex> vertices;  // The feeds come first, in order.
  std::vector<Fetch> fetches;

  int size() const { return static_cast<int>(vertices.size()); }
  Vertex& operator[](int id) { return vertices[id]; }
  const Vertex& operator[](int id) const { return vertices[id]; }
  int add(Vertex vertex);

  // The vertices whose death kills this one, and those that it waits for. Some may repeat.
  using Ids = absl::InlinedVector<int, 8>;
  Ids dependencies(int id) const;
  Ids predecessors(int id) const;

  // Each vertex after its predecessors. Among those that are ready, the lowest priority goes first, then the lowest id.
  std::vector<int> topological_order(absl::FunctionRef<int64_t(int)> priority) const;
  std::vector<int> topological_order() const;
};

// Whether shapes and constants alone decide a vertex's outputs, given the same of earlier vertices.
bool is_decided_by_shapes(const Vertex& vertex, const std::vector<bool>& decided);

// Whether it is a computation whose inputs alone decide its results, and that has no other effect.
bool is_pure(const Vertex& vertex);

// Whether an update's inputs choose which elements of its variable it changes.
bool is_partial_update(const Node& update);

// Small maps from keys to numbers, each stored once and known by a number, for facts that flow down a graph.
class FactSets {
 public:
  using Facts = std::vector<std::pair<int, int>>;  // Sorted by key.
  static constexpr int kEmpty = 0;

  FactSets() { intern({}); }

  const Facts& operator[](int set) const { return sets_[set]; }

  // The union, with the greatest number for each key.
  int join(std::span<const int> sets, Facts more = {});

 private:
  int intern(Facts facts);

  std::vector<Facts> sets_;
  absl::flat_hash_map<Facts, int> numbers_;
};

// What each vertex hangs on, as sets whose keys are vertices.
struct Conditions {
  explicit Conditions(const StepGraph& graph);

  FactSets sets;
  std::vector<int> guards;    // It is dead if one of these branches and merges is.
  std::vector<int> blockers;  // The ancestors that may wait for ever.
};

std::string to_string(const StepGraph& graph);

}  // namespace tensormill
