// Builds a program again, with some instructions replaced by formulas.
#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "compiler/builder.h"

namespace tensormill::ir {

class Rewriter {
 public:
  // Gives what an instruction of the old program becomes, or no value to leave it as it is.
  using Rule = absl::FunctionRef<Value(const Rewriter&, Id)>;

  static Program rewrite(const Program& old, Rule rule);

  // What an earlier instruction has become, as a vector.
  const Value& operator[](Id old) const { return values_[old]; }

 private:
  std::vector<Value> values_;
};

}  // namespace tensormill::ir
