// Ends a step's waits early. Any thread may call any method.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "base/error.h"

namespace tensormill {

class Cancellation {
 public:
  using Token = int64_t;

  // Records the reason and runs the callbacks, on this thread and under no lock. Only the first call counts.
  void cancel(Error reason);

  bool is_cancelled() const { return cancelled_.load(std::memory_order_acquire); }

  // Only once is_cancelled().
  const Error& reason() const { return *reason_; }  // NOLINT(bugprone-unchecked-optional-access)

  // Asks for a call on cancellation. If that has happened already, it returns nothing and never calls.
  std::optional<Token> subscribe(std::function<void()> callback);

  // Does not wait: a callback that cancel() has taken up still runs, so it must own what it touches.
  void unsubscribe(Token token);

 private:
  std::mutex mutex_;
  std::atomic<bool> cancelled_;
  std::optional<Error> reason_;
  std::map<Token, std::function<void()>> callbacks_;
  Token next_token_ = 0;
};

}  // namespace tensormill
