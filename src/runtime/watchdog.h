// Decides when a step must stop early. The step's own thread asks it, so no thread keeps watch.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>

#include "base/error.h"

namespace tensormill {

class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  // A timeout of zero is none, and `is_interrupted` may be empty. The references must outlast the watchdog.
  Watchdog(std::chrono::milliseconds timeout, const std::function<bool()>& is_interrupted,
           const std::atomic<bool>& is_closed)
      : is_interrupted_(is_interrupted), is_closed_(is_closed) {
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
    if (is_due && is_interrupted_ && is_interrupted_()) throw cancelled("The step was interrupted");
  }

  // How long a waiting step may sleep before it polls again.
  Clock::time_point next_poll() const { return std::min(deadline_, next_question_); }

 private:
  static constexpr std::chrono::milliseconds kPeriod{50};
  static constexpr std::chrono::years kForever{100};

  const std::function<bool()>& is_interrupted_;
  const std::atomic<bool>& is_closed_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Clock::time_point next_question_;
};

}  // namespace tensormill
