// Checks the definitions of ops, so that the rest of the engine may trust them. Each throws kInvalidArgument.
#pragma once

#include "graph/op_def.h"

namespace tensormill {

// Its names are valid and distinct, its arguments refer to attributes of the right kinds, and its defaults are allowed.
void check_definition(const OpDef& op);

// Most roles have rules that only the engine's own ops keep. A library's op computes, or writes to variables.
void check_library_role(const OpDef& op);

void check_added_kernel(const OpDef& op, const OpDef::Kernel& kernel);

}  // namespace tensormill
