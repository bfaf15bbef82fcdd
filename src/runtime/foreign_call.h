// Code that the engine cannot interrupt, such as a Python generator that waits for ever, must not keep a session from
// closing. So the owner of a thread may give up on it while it is in such code, and the thread then never comes back.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <memory>

namespace tensormill {

// Marks the calling thread as being in foreign code, for as long as it lives.
class ForeignCall {
 public:
  enum class Place : uint8_t { kEngine, kForeignCode, kAbandoned };
  using Tracker = std::shared_ptr<std::atomic<Place>>;

  // Lets the calling thread be abandoned.
  static void track(Tracker tracker) { tracker_ = std::move(tracker); }

  // If this succeeds, the thread will touch nothing of the engine's again, not even to unwind.
  static bool try_abandon(const Tracker& tracker) { return move(tracker, Place::kForeignCode, Place::kAbandoned); }

  ForeignCall() : is_outermost_(tracker_ && move(tracker_, Place::kEngine, Place::kForeignCode)) {}
  ~ForeignCall() {
    if (!is_outermost_ || move(tracker_, Place::kForeignCode, Place::kEngine)) return;
    while (true) pause();
  }
  ForeignCall(const ForeignCall&) = delete;
  ForeignCall& operator=(const ForeignCall&) = delete;

 private:
  static bool move(const Tracker& tracker, Place from, Place to) { return tracker->compare_exchange_strong(from, to); }

  static inline thread_local Tracker tracker_;
  bool is_outermost_;
};

}  // namespace tensormill
