#include "devices/cpu/cpu_device.h"

#include <algorithm>

#include "base/dump.h"
#include "base/thread_pool.h"
#include "compiler/bands.h"
#include "compiler/loop_order.h"
#include "compiler/mixed_precision.h"
#include "compiler/narrow_rows.h"
#include "compiler/recomputation.h"
#include "compiler/threading.h"
#include "devices/cpu/call_list.h"

namespace tensormill::cpu {
namespace {

// Updates cannot poll, so a loop returns to its caller after this much work: some milliseconds.
constexpr double kWorkOfBurst = 1e7;

class BoundProgram final : public Executable {
 public:
  BoundProgram(CallList calls, double work, ArenaPool& arenas)
      : calls_(std::move(calls)), runs_in_burst_(static_cast<int>(kWorkOfBurst / (1 + work))), arenas_(arenas) {}

  void run(std::span<const Tensor* const> inputs, std::span<const Tensor* const> outputs, const Monitor& monitor,
           int most_runs) const override {
    const ArenaPool::Lease arena = lease_arena();
    absl::InlinedVector<void*, 256> table{arena.data()};
    for (const Tensor* input : inputs) table.push_back(input->data());
    for (const Tensor* output : outputs) table.push_back(output->data());
    for (const Tensor& constant : calls_.constants()) table.push_back(constant.data());
    most_runs = std::min(most_runs, runs_in_burst_);
    do {
      calls_.run(table.data(), monitor);
    } while (--most_runs > 0 && *outputs.front()->data<bool>());
  }

 private:
  ArenaPool::Lease lease_arena() const {
    try {
      return {arenas_, calls_.arena_bytes()};
    } catch (const Error& error) {
      throw ir::InstructionError(error, calls_.hungriest_origin());
    }
  }

  CallList calls_;
  int runs_in_burst_;
  ArenaPool& arenas_;
};

}  // namespace

std::unique_ptr<const Executable> CpuDevice::compile(const ir::Program& program) {
  const int threads = thread_count();
  const std::optional<ir::Program> shorter = ir::leave_rounding_to_products(program);
  ir::Schedule schedule = ir::widen_narrow_rows(ir::schedule(ir::recompute_cheap_values(shorter ? *shorter : program)));
  schedule = ir::split_among_threads(ir::order_loops(ir::form_bands(std::move(schedule), threads)), threads);
  const double work = work_of(schedule);
  const std::vector<Routine> routines = choose_routines(schedule, program.revisions, weights_);
  dump("schedule", schedule);
  return std::make_unique<BoundProgram>(CallList::bind(std::move(schedule), static_cast<int>(program.inputs.size()),
                                                       static_cast<int>(program.outputs.size()), routines),
                                        work, arenas_);
}

}  // namespace tensormill::cpu
