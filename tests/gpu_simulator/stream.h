// A stream that does its work as late as gpu::Driver allows, and a recording's jobs in the order least like the given
// one. So a missing wait or dependency gives a wrong answer. The caller makes one call at a time.
#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

namespace tensormill::simulator {

class Stream {
 public:
  using Work = std::function<void()>;

  struct Job {
    std::vector<Work> work;
    std::vector<int> after;  // Earlier jobs.
  };
  using Jobs = std::vector<Job>;

  // One job of a batch. The default comes before all of them.
  struct Place {
    uint64_t batch = 0;
    int job = 0;
  };

  // Queues a batch, to run after all earlier ones, and returns its number.
  uint64_t push(std::shared_ptr<const Jobs> jobs);
  uint64_t push(Work work);

  // Runs only the earlier batches, and this job with its ancestors.
  void run_to(Place place);
  void run_all();

  // Throws what the first work to fail has thrown since the last call.
  void report_fault();

 private:
  struct Batch {
    std::shared_ptr<const Jobs> jobs;
    std::vector<bool> has_run;
  };

  void finish_oldest();
  void run(Batch& batch, std::vector<bool> is_wanted);

  std::deque<Batch> batches_;
  uint64_t oldest_ = 1;
  std::exception_ptr fault_;
};

}  // namespace tensormill::simulator
