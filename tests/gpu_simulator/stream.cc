#include "gpu_simulator/stream.h"

#include <cfenv>
#include <queue>
#include <utility>

namespace tensormill::simulator {
namespace {

constexpr size_t kLongestQueue = 1024;

}  // namespace

uint64_t Stream::push(std::shared_ptr<const Jobs> jobs) {
  if (batches_.size() == kLongestQueue) finish_oldest();
  const size_t count = jobs->size();
  batches_.push_back({std::move(jobs), std::vector<bool>(count)});
  return oldest_ + batches_.size() - 1;
}

uint64_t Stream::push(Work work) {
  const auto jobs = std::make_shared<Jobs>(1);
  jobs->front().work.push_back(std::move(work));
  return push(jobs);
}

void Stream::run_to(Place place) {
  while (oldest_ < place.batch) finish_oldest();
  if (oldest_ > place.batch) return;
  std::vector<bool> is_wanted(batches_.front().jobs->size());
  is_wanted[place.job] = true;
  run(batches_.front(), std::move(is_wanted));
}

void Stream::run_all() {
  while (!batches_.empty()) finish_oldest();
}

void Stream::report_fault() {
  if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
}

void Stream::finish_oldest() {
  run(batches_.front(), std::vector<bool>(batches_.front().jobs->size(), true));
  batches_.pop_front();
  ++oldest_;
}

// Runs the wanted jobs and their ancestors, always taking the latest one that is ready.
void Stream::run(Batch& batch, std::vector<bool> is_wanted) {
  const Jobs& jobs = *batch.jobs;
  std::vector<std::vector<int>> followers(jobs.size());
  std::vector<int> waits(jobs.size());
  std::priority_queue<int> ready;
  for (int job = static_cast<int>(jobs.size()) - 1; job >= 0; --job) {
    if (!is_wanted[job] || batch.has_run[job]) continue;
    for (const int earlier : jobs[job].after) {
      if (batch.has_run[earlier]) continue;
      is_wanted[earlier] = true;
      followers[earlier].push_back(job);
      ++waits[job];
    }
    if (waits[job] == 0) ready.push(job);
  }

  // A result must not depend on whether the thread that waits for it flushes denormals.
  std::fenv_t callers;
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  while (!ready.empty()) {
    const int job = ready.top();
    ready.pop();
    try {
      for (const Work& work : jobs[job].work) work();
    } catch (...) {
      if (!fault_) fault_ = std::current_exception();
    }
    batch.has_run[job] = true;
    for (const int follower : followers[job]) {
      if (--waits[follower] == 0) ready.push(follower);
    }
  }
  std::fesetenv(&callers);
}

}  // namespace tensormill::simulator
