// Users' own ops and kernels, from a shared library whose files each end with an OpFamily. Any thread may load one,
// also while others run steps. A library is never unloaded.
#pragma once

#include <string>
#include <vector>

#include "graph/op_def.h"

namespace tensormill {

// Loads the library, and gives the ops that it defines. Loading it again gives the same answer. `path` is as for
// dlopen(). A library that is refused adds nothing; the error is kNotFound if it cannot be loaded, kAlreadyExists if it
// repeats an op or a kernel, kFailedPrecondition if it was built for TensorFlow or for another version, and
// kInvalidArgument if a definition is malformed or there is none.
std::vector<const OpDef*> load_op_library(const std::string& path);

// Whether the engine itself defines it, so that every process has it.
bool is_built_in(const OpDef& op);

}  // namespace tensormill
