// All-reduce between the GPUs of this process, on NCCL.
#pragma once

#include <memory>
#include <shared_mutex>
#include <vector>

#include "cuda/context.h"
#include "devices/gpu/driver.h"

namespace tensormill::cuda {

// As gpu::Driver::team_up. `ordinals` are the driver's numbers for the members.
std::unique_ptr<const gpu::Team> make_team(std::vector<const Context*> members, const std::vector<int>& ordinals);

// A reduction's kernel on one GPU spins until the others' have been launched. A call that waits for that GPU inside the
// driver, as allocating, freeing and loading code may, could hold up those launches for ever. So it holds this lock.
[[nodiscard]] std::shared_lock<std::shared_mutex> lock_out_teams();

}  // namespace tensormill::cuda
