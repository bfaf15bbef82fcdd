// Control flow as arithmetic. Both branches of a cond are computed, each value knows the path on which it counts, and a
// Merge selects, unless constants decide.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "compiler/builder.h"
#include "stablehlo/lists.h"

namespace tensormill::stablehlo {

// Scalar predicates, each with the truth that it must have.
using Guards = std::set<std::pair<ir::Id, bool>>;

// When an output has a value, or a node runs.
struct Path {
  bool is_dead = false;
  Guards guards;
  std::shared_ptr<const Error> obstacle;

  void follow(const Path& other) {
    is_dead |= other.is_dead;
    guards.insert(other.guards.begin(), other.guards.end());
    if (!obstacle) obstacle = other.obstacle;
  }
};

struct Traced {
  Contents contents;
  Path path;
};

// Logic on scalar predicates, which adds nothing to the program for those that are known to be true.
class Logic {
 public:
  explicit Logic(ir::Builder& builder) : builder_(builder) {}

  static ir::Value predicate(const Contents& contents);
  ir::Value truth(bool value);
  bool is_true(const ir::Value& x);
  ir::Value both(const ir::Value& a, const ir::Value& b);
  ir::Value holds(const Guards& guards);

  // The outputs of a Switch, and those of a Merge, which adds to its own `path`.
  std::vector<Traced> split(const Contents& data, const ir::Value& predicate);
  std::vector<Traced> merge(const std::vector<Traced>& inputs, Path& path);

 private:
  Guards either(const Path& a, const Path& b);

  ir::Builder& builder_;
};

}  // namespace tensormill::stablehlo
