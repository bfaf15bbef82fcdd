// Finds two jobs of a recording that touch the same byte, one of them to write, though neither follows the other. No
// one order of the jobs would show every such pair by a wrong answer.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "gpu_simulator/stream.h"

namespace tensormill::simulator {

enum class Use : uint8_t { kRead, kWrite };

class RaceDetector {
 public:
  // The accesses that follow are this job's. Jobs begin in a valid order.
  void begin(const Stream::Jobs& jobs, int job);

  // Throws at a race.
  void note(uintptr_t address, size_t bytes, Use use);

 private:
  static constexpr size_t kLineBytes = 64;

  // What one job has done to a line of memory, with a bit for each byte.
  struct Visit {
    int job;
    uint64_t touched = 0;
    uint64_t written = 0;
  };

  int job_ = 0;
  std::vector<bool> is_ordered_;  // For this job and its ancestors.
  absl::flat_hash_map<uintptr_t, absl::InlinedVector<Visit, 1>> lines_;
};

}  // namespace tensormill::simulator
