#include "serving/restraint.h"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>

#include "base/cores.h"
#include "base/spare_memory.h"

namespace tensormill::serving {
namespace {

constexpr int kNiceness = 10;  // A tenth of a busy core.
constexpr std::chrono::microseconds kLongestTurn{100};

// Requests would fault in fresh pages unless the heaps kept their large blocks, but a heap that kept a version's blocks
// would never give them back.
constexpr int kKeptForRequests = 32 << 20;
constexpr int kKeptForVersions = 2 << 20;

void keep_freed_bytes(int bytes) {
  mallopt(M_MMAP_THRESHOLD, bytes);
  mallopt(M_TRIM_THRESHOLD, bytes);
}

// From Linux 6.12, a thread that asks for short turns gets the core as soon as it wakes.
void ask_for_short_turns(int niceness) {
  // The kernel's sched_attr, for which glibc has no header yet.
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{.size = sizeof attributes, .nice = niceness, .runtime = kLongestTurn / std::chrono::nanoseconds(1)};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace

Restraint::Restraint() : niceness_(getpriority(PRIO_PROCESS, gettid())) {
  if (available_cores() == 1) interrupter_ = std::jthread([this] { interrupt_often(); });
}

Restraint::~Restraint() { set_state(State::kClosed); }

void Restraint::lower_priority() const { setpriority(PRIO_PROCESS, gettid(), niceness_ + kNiceness); }

void Restraint::set_state(State state) {
  state_ = state;
  state_.notify_one();
}

// However low its priority, a thread keeps its core until the scheduler next looks, which may be in 4 ms. With no other
// core, every request waits that long. Each time that this thread wakes, the scheduler looks.
void Restraint::interrupt_often() {
  ask_for_short_turns(niceness_);
  for (; state_ != State::kClosed; state_.wait(State::kResting)) std::this_thread::sleep_for(kLongestTurn);
}

Restraint::Scope::Scope(Restraint& restraint) : restraint_(restraint) {
  keep_freed_bytes(kKeptForVersions);
  restraint_.set_state(State::kWorking);
}

Restraint::Scope::~Scope() {
  release_spare_memory();
  restraint_.set_state(State::kResting);
  keep_freed_bytes(kKeptForRequests);
}

}  // namespace tensormill::serving
