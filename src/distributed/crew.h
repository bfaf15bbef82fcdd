// Threads for work that may wait for long: each job starts at once, on an idle thread or a new one. Any thread may add.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace tensormill::distributed {

class Crew {
 public:
  // The job must not throw.
  void add(std::function<void()> job) {
    std::unique_lock lock(state_->mutex);
    if (state_->idle <= state_->jobs.size()) {
      std::thread([state = state_] { work(*state); }).detach();
      ++state_->idle;
    }
    state_->jobs.push_back(std::move(job));
    lock.unlock();
    state_->has_job.notify_one();
  }

  // Returns when no job is left.
  void wait() {
    std::unique_lock lock(state_->mutex);
    state_->is_quiet.wait(lock, [&] { return state_->busy == 0 && state_->jobs.empty(); });
  }

 private:
  static constexpr std::chrono::seconds kLongestRest{5};

  struct State {
    std::mutex mutex;
    std::condition_variable has_job;
    std::condition_variable is_quiet;
    std::deque<std::function<void()>> jobs;
    size_t idle = 0;
    size_t busy = 0;
  };

  static void work(State& state) {
    std::unique_lock lock(state.mutex);
    while (state.has_job.wait_for(lock, kLongestRest, [&] { return !state.jobs.empty(); })) {
      std::function<void()> job = std::move(state.jobs.front());
      state.jobs.pop_front();
      --state.idle;
      ++state.busy;
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
      ++state.idle;
      if (--state.busy == 0) state.is_quiet.notify_all();
    }
    --state.idle;
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace tensormill::distributed
