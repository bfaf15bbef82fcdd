// Keeps the loading and freeing of versions from slowing requests, and from leaving memory behind. A process has one.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

namespace tensormill::serving {

class Restraint {
 public:
  // For as long as a version is being loaded or freed. Scopes do not nest, and one thread makes them all.
  class Scope {
   public:
    explicit Scope(Restraint& restraint);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();  // Gives the system what has been freed.

   private:
    Restraint& restraint_;
  };

  Restraint();  // On a thread of ordinary priority.
  ~Restraint();

  // Of the calling thread, for good.
  void lower_priority() const;

 private:
  enum class State : uint8_t { kResting, kWorking, kClosed };

  void set_state(State state);
  void interrupt_often();

  const int niceness_;
  std::atomic<State> state_ = State::kResting;
  std::jthread interrupter_;
};

}  // namespace tensormill::serving
