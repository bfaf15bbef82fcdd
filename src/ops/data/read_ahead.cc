#include "ops/data/read_ahead.h"

#include <condition_variable>
#include <deque>
#include <thread>

#include "base/file_confinement.h"
#include "runtime/foreign_call.h"

namespace tensormill::ops::data {
namespace {

using namespace std::chrono_literals;

// How long a thread that is in foreign code has to come back, once its work is no longer wanted.
constexpr auto kGracePeriod = 1s;

class ReadAhead {
 public:
  ReadAhead(Cursor input, int64_t capacity, Transform transform)
      : input_(std::move(input)), capacity_(capacity), transform_(std::move(transform)) {}
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;

  ~ReadAhead() {
    std::unique_lock lock(mutex_);
    is_stopping_ = true;
    may_read_.notify_all();
    const auto deadline = StepWatch::Clock::now() + kGracePeriod;
    for (Worker& worker : workers_) {
      while (!worker.has_left && (StepWatch::Clock::now() < deadline || !ForeignCall::try_abandon(worker.place)))
        changed_.wait_for(lock, 10ms);
      if (worker.thread.joinable()) worker.has_left ? worker.thread.join() : worker.thread.detach();
    }
  }

  void add_worker() {
    Worker& worker = workers_.emplace_back();
    try {
      worker.thread = std::thread([this, &worker, files = FileConfinement::current()] {
        const FileConfinement confinement(files);
        work(worker);
      });
    } catch (const std::system_error& error) {
      workers_.pop_back();
      throw resource_exhausted("Cannot start a thread for a dataset: {}", error.what());
    }
  }

  Next next(StepWatch& watch) {
    std::unique_lock lock(mutex_);
    while (!changed_.wait_until(lock, watch.next_poll(), [&] { return !slots_.empty() && slots_.front().is_ready; })) {
      lock.unlock();
      watch.poll();
      lock.lock();
    }
    Slot slot = std::move(slots_.front());
    slots_.pop_front();
    // Waking a thread costs more than a cheap element, so let it make many at a time.
    const bool is_low = std::ssize(slots_) <= std::max<int64_t>(capacity_ / 2, std::ssize(workers_) - 1);
    lock.unlock();
    if (is_low) may_read_.notify_one();
    if (slot.error) throw *slot.error;
    return std::move(slot.element);
  }

 private:
  struct Slot {
    Next element;
    std::optional<Error> error;
    bool is_ready = false;
  };

  struct Worker {
    std::thread thread;
    ForeignCall::Tracker place = std::make_shared<std::atomic<ForeignCall::Place>>();
    bool has_left = false;
  };

  // The workers take turns at the input. A slot is its worker's alone until it is ready.
  void work(Worker& worker) {
    ForeignCall::track(worker.place);
    const RunOptions no_timeout;
    StepWatch watch(no_timeout, {}, is_stopping_);
    std::unique_lock lock(mutex_);
    const auto fill = [&](Slot& slot, const auto& produce) {
      lock.unlock();
      try {
        slot.element = produce();
      } catch (...) {
        slot.error = current_error();
      }
      lock.lock();
    };
    while (true) {
      may_read_.wait(lock, [&] { return is_stopping_ || (!is_input_taken_ && std::ssize(slots_) < capacity_); });
      if (is_stopping_) break;
      is_input_taken_ = true;
      Slot& slot = slots_.emplace_back();
      fill(slot, [&] { return input_.next(watch); });
      is_input_taken_ = input_.has_ended();
      if (transform_) may_read_.notify_one();
      if (transform_ && slot.element) fill(slot, [&] { return transform_(*slot.element, watch); });
      slot.is_ready = true;
      if (&slot == &slots_.front()) changed_.notify_one();
    }
    worker.has_left = true;
    changed_.notify_one();
  }

  Cursor input_;
  const int64_t capacity_;
  const Transform transform_;
  std::mutex mutex_;
  std::condition_variable may_read_;
  std::condition_variable changed_;
  std::deque<Slot> slots_;
  std::deque<Worker> workers_;
  bool is_input_taken_ = false;
  std::atomic<bool> is_stopping_;
};

}  // namespace

Cursor read_ahead(Cursor input, int64_t capacity, int threads, Transform transform) {
  auto state = std::make_unique<ReadAhead>(std::move(input), capacity, std::move(transform));
  for (int i = 0; i < threads; ++i) state->add_worker();
  return Cursor([state = std::move(state)](StepWatch& watch) { return state->next(watch); });
}

}  // namespace tensormill::ops::data
