// Code that the engine cannot interrupt, such as a Python generator that waits for ever, must not keep a session from
// closing. So the owner of a thread may give up on it while it is in such code, and the thread then never comes back.
#pragma once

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
  static void track(Tracker tracker);

  // If this succeeds, the thread will touch nothing of the engine's again, not even to unwind.
  static bool try_abandon(const Tracker& tracker);

  ForeignCall();
  ~ForeignCall();
  ForeignCall(const ForeignCall&) = delete;
  ForeignCall& operator=(const ForeignCall&) = delete;

 private:
  bool is_outermost_;
};

}  // namespace tensormill
