#include "gpu_simulator/race_detector.h"

#include <algorithm>

#include "base/error.h"

namespace tensormill::simulator {

void RaceDetector::begin(const Stream::Jobs& jobs, int job) {
  job_ = job;
  is_ordered_.assign(jobs.size(), false);
  is_ordered_[job] = true;
  for (int later = job; later > 0; --later) {
    if (!is_ordered_[later]) continue;
    for (const int earlier : jobs[later].after) is_ordered_[earlier] = true;
  }
}

void RaceDetector::note(uintptr_t address, size_t bytes, Use use) {
  while (bytes > 0) {
    const size_t count = std::min(bytes, kLineBytes - address % kLineBytes);
    const uint64_t mask = ~uint64_t{0} >> (kLineBytes - count) << (address % kLineBytes);
    auto& visits = lines_[address / kLineBytes];
    for (const Visit& visit : visits) {
      if (((use == Use::kWrite ? visit.touched : visit.written) & mask) != 0 && !is_ordered_[visit.job]) {
        throw internal_error("Jobs {} and {} of a recording race at {:#x}", job_, visit.job, address);
      }
    }
    if (visits.empty() || visits.back().job != job_) visits.push_back({job_});
    visits.back().touched |= mask;
    if (use == Use::kWrite) visits.back().written |= mask;
    address += count;
    bytes -= count;
  }
}

}  // namespace tensormill::simulator
