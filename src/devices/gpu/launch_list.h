// A grid schedule with its kernels compiled, ready to be queued on any addresses. The caller holds the stream's lock.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <memory>
#include <vector>

#include "compiler/grid/grid_schedule.h"
#include "compiler/grid/reports.h"
#include "devices/device.h"
#include "devices/gpu/gpu.h"
#include "devices/gpu/product_library.h"

namespace tensormill::gpu {

class LaunchList {
 public:
  // A run's addresses: these two, then the inputs, then the outputs.
  using Table = absl::InlinedVector<void*, 64>;
  enum Entry : uint8_t { kArena, kReport, kFirstInput };

  LaunchList(const ir::GridSchedule& schedule, const ir::Report& report, int input_count, Products products, Gpu& gpu);

  // `reported`, if there is a report, is reached once that is complete. Addresses that come a second time are recorded,
  // and from then on cost one call.
  void queue(const Table& table, Event* reported) const;

  // Waits for each step in turn.
  void trace(const Table& table, std::vector<Monitor::Span>& spans) const;

 private:
  struct Location {
    static constexpr int kAbsolute = -1;

    int entry = kAbsolute;
    uintptr_t offset = 0;

    uintptr_t in(const Table& table) const {
      return offset + (entry == kAbsolute ? 0 : reinterpret_cast<uintptr_t>(table[entry]));
    }
  };

  struct Step {
    Driver::Function function = nullptr;
    const Product* product = nullptr;  // If there is no function. Its arguments are its five addresses.
    int64_t blocks = 0;
    std::vector<int64_t> arguments;
    std::vector<std::pair<int, Location>> addresses;  // To add to words of the arguments.
    std::vector<int> after;
    int origin = -1;
  };

  void queue(const Step& step, const Table& table) const;
  std::unique_ptr<const Recording> record(const Table& table, Event* reported) const;

  Driver& driver_;
  Products products_;
  std::vector<std::shared_ptr<const Tensor>> constants_;
  std::vector<Step> steps_;
  std::vector<int> reporters_;  // The steps that write to the report.
  mutable absl::flat_hash_map<Table, std::unique_ptr<const Recording>> recordings_;
};

}  // namespace tensormill::gpu
