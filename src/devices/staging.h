// Lets an executable take tensors that are in a memory other than its own, by working on copies of them.
#pragma once

#include <memory>

#include "devices/device.h"

namespace tensormill {

// `inner` runs `program` in `memory`. It can also read the host's tensors, and fill the host's outputs. An input that
// the program does not read is never copied.
std::unique_ptr<const Executable> staged(std::unique_ptr<const Executable> inner, const ir::Program& program,
                                         DeviceMemory* memory);

}  // namespace tensormill
