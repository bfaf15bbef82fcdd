#pragma once

#include "compiler/program.h"

namespace tensormill::ir {

// Makes every copy explicit, so that later passes need none. Afterwards:
//  - whatever must be in memory is no view, and each output has memory of its own;
//  - each write is the only use of its base, and works in place;
//  - the updates have become the last instructions: writes whose chain of bases starts at the input;
//  - one loop nest can serve all the layouts of any one instruction.
Program make_storage_explicit(const Program& program);

// For each instruction, the one whose memory it lives in: a write lives in its base.
std::vector<Id> storage_roots(const Program& program);

// The coarsest loops that suit an instruction's own layout and those of the views it consumes.
std::optional<Dims> loop_extents(const Program& program, const Instruction& instruction);

}  // namespace tensormill::ir
