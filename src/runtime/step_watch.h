// Follows one step: decides when it must stop early, and keeps its trace. The step's own thread calls it, so no other
// thread keeps watch.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include "devices/device.h"
#include "runtime/session.h"

namespace tensormill {

class StepWatch {
 public:
  using Clock = std::chrono::steady_clock;

  // The references must outlast it.
  StepWatch(const RunOptions& options, const SessionOptions& defaults, const std::atomic<bool>& is_closed)
      : options_(options), is_closed_(is_closed) {
    const std::chrono::milliseconds timeout = options.timeout.count() > 0 ? options.timeout : defaults.timeout;
    if (timeout.count() > 0 && timeout < kForever) deadline_ = Clock::now() + timeout;
  }

  // Throws the reason to stop, if there is one.
  void poll() {
    if (is_closed_.load(std::memory_order_relaxed)) throw cancelled("Session has been closed.");
    const Clock::time_point now = Clock::now();
    if (now >= deadline_) throw deadline_exceeded("Timed out waiting for the step to finish");
    if (now < next_question_) return;
    // The first poll only starts the clock, so that a short step never calls the client.
    const bool is_due = next_question_ != Clock::time_point();
    next_question_ = now + kPeriod;
    if (is_due && options_.is_interrupted && options_.is_interrupted()) throw cancelled("The step was interrupted");
  }

  // How long a waiting step may sleep before it polls again.
  Clock::time_point next_poll() const { return std::min(deadline_, next_question_); }

  bool is_tracing() const { return options_.trace != nullptr && options_.trace->size() < kMostEvents; }

  // Only while is_tracing().
  void record(const Node& node, const Device& device, Monitor::Clock::time_point begin,
              Monitor::Clock::time_point end = Monitor::Clock::now()) const {
    options_.trace->push_back({&node, to_string(device.name()), begin, end});
  }

 private:
  static constexpr std::chrono::milliseconds kPeriod{50};
  static constexpr std::chrono::years kForever{100};
  static constexpr size_t kMostEvents = 1'000'000;

  const RunOptions& options_;
  const std::atomic<bool>& is_closed_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Clock::time_point next_question_;
};

}  // namespace tensormill
