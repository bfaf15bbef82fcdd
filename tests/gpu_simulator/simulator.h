// A gpu::Driver on the host, which exists to catch in tests the faults that would show on a GPU. To use it, set
// TENSORMILL_GPU_LIBRARY to libgpu_simulator.so. A fault of a kernel, copy or product is an Error from the next wait.
//
// There are two GPUs of 1 GB. Each has 4 multiprocessors, or TENSORMILL_SIMULATOR_MULTIPROCESSORS, which decides how
// kernels are scheduled. Unlike a real GPU, it keeps float32 denormals. TENSORMILL_SIMULATOR_NO_TEAMS=1 stands for
// a machine without NCCL.
#pragma once

#include <cstdint>
#include <string>

#include "devices/gpu/driver.h"

namespace tensormill::simulator {

// What Driver::load does with the text of a kernel's module.
gpu::Driver::Function load_module(const std::string& text);

}  // namespace tensormill::simulator

// How many of these there have been on all the simulated GPUs, or -1 for another name:
//   kernels     Calls of load().
//   launches    Kernels, products and copies that were queued one by one, outside a recording.
//   recordings  Recordings made.
//   replays     Recordings launched.
//   uploads, downloads, peer_copies, all_reduces
//   waits       Downloads, frees and waits for events.
extern "C" int64_t tensormill_simulator_count(const char* name);
