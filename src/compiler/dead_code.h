#pragma once

#include "compiler/program.h"

namespace tensormill::ir {

// Keeps the inputs, the checks, and what they, the outputs and the updates need.
Program remove_dead_code(Program program);

}  // namespace tensormill::ir
