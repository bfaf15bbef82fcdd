// Joins requests on their first axis, runs them as one on threads of its own, and splits the results. A server has one,
// and any thread may call it.
//
// Only requests of one step are joined, and unless its options ask for padding, only those whose other extents agree.
// If a batch fails, each of its requests runs again alone, and so gets the outcome that is its own.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "serving/config.h"
#include "serving/observer.h"
#include "serving/step.h"

namespace tensormill::serving {

class Batcher {
 public:
  struct Request {
    std::shared_ptr<const Step> step;
    const BatchingOptions* options;  // They last until it is done.
    std::vector<Tensor> inputs;      // Checked, and of equal rows. They may be borrowed until add() returns.
    Clock::time_point deadline;
    IsAbandoned is_abandoned;
    Completion<std::vector<Tensor>> done;
  };

  // Whether inputs have rows, and each as many.
  static bool can_join(const std::vector<Tensor>& inputs);

  Batcher(int threads, Observer& observer);
  ~Batcher();  // Runs what is queued.
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;

  // A request that finds its queue full is done at once, with kUnavailable.
  void add(Request request);

 private:
  struct Queued : Request {
    int64_t rows;
    size_t bytes;
    Clock::time_point arrival;
  };

  struct Queue {
    std::deque<Queued> requests;  // Never empty.
    int64_t rows = 0;

    Clock::time_point due() const;
  };

  void work();
  std::vector<Queued> take_batch();  // Waits for one. It is empty once the batcher is to stop.
  void run(std::vector<Queued>& batch);

  Observer& observer_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<const Step*, Queue> queues_;
  size_t queued_bytes_ = 0;
  bool is_stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace tensormill::serving
