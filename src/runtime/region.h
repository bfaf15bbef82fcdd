// Ops that are compiled and run together, with a bounded cache of their bindings. Any thread may run it.
#pragma once

#include <absl/container/inlined_vector.h>

#include <span>
#include <vector>

#include "base/lru_cache.h"
#include "runtime/binding.h"
#include "runtime/lanes.h"
#include "runtime/step_watch.h"

namespace tensormill {

// What a region may update in place: the tensor, if it is in that memory and nothing else can see it, or else a copy.
Tensor writable_in(DeviceMemory* memory, const Tensor& tensor);

class Region {
 public:
  using Inputs = absl::InlinedVector<const Tensor*, 64>;

  Region(Recipe recipe, Environment& environment);

  const Recipe& recipe() const { return recipe_; }

  // Takes a tensor in any memory for each input of the recipe, and null for its variables.
  //
  // A recipe with carries is a loop's body, and its one output is the loop's test. It runs for some iterations,
  // updating the carried inputs in place. If they would change shape, it runs none and gives no result.
  //
  // The caller keeps `lease` for as long as the steady tensors stay the same, and then empties it.
  Results<Tensor> run(Inputs& inputs, Lanes::Lease& lease, StepWatch& watch) const;

 private:
  // The ranks and extents of the inputs, which integers are on a GPU, and the elements of those that are known.
  using Key = absl::InlinedVector<int64_t, 128>;

  void find_known_inputs();
  void find_locked_variables();
  Key key_of(const Inputs& inputs) const;
  Results<Tensor> execute(const Binding& binding, const Inputs& inputs, StepWatch& watch) const;

  Recipe recipe_;
  Environment& environment_;
  std::vector<Variable*> locked_;  // In the order of their addresses, which every region keeps.
  bool has_steady_tensors_;
  mutable Lanes lanes_;
  mutable LruCache<Key, Binding> bindings_;
};

}  // namespace tensormill
