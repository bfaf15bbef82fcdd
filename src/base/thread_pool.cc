#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <thread>
#include <utility>
#include <vector>

#include "base/cores.h"
#include "base/denormals.h"
#include "base/memory.h"

namespace tensormill {
namespace {

// Long enough to bridge the Python between two steps; waking a sleeping thread takes about 50 microseconds.
constexpr std::chrono::microseconds kSpinTime{500};

// Waits a moment. Now and then it offers the core, which may be what the awaited thread lacks.
void relax(int spins) {
  if (spins % 256 == 0) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Linux may wake a worker on its caller's core, and leave the two to take turns there for a tenth of a second while
// another core idles. This moves the thread without pinning it.
void leave_core(int core) {
  cpu_set_t allowed;
  if (core < 0 || core >= CPU_SETSIZE || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0) sched_setaffinity(0, sizeof allowed, &allowed);
}

class ThreadPool {
 public:
  explicit ThreadPool(int threads) : shares_(threads) {}

  // Runs the tasks, unless another caller has the pool.
  bool try_run(int64_t count, absl::FunctionRef<void(int64_t)> task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (!std::exchange(started_, true)) start_workers();
    task_ = &task;
    callers_core_.store(sched_getcpu(), std::memory_order_relaxed);
    const int64_t threads = std::ssize(shares_);
    for (int64_t i = 0; i < threads; ++i) {
      shares_[i].next.store((count * i + threads - 1) / threads, std::memory_order_relaxed);
      shares_[i].end = (count * (i + 1) + threads - 1) / threads;
    }
    door_.fetch_or(kOpen, std::memory_order_release);
    generation_.fetch_add(1);
    if (sleepers_.load() > 0) generation_.notify_all();

    work(0);

    // A worker that has not come in by now is not waited for.
    door_.fetch_and(~kOpen, std::memory_order_relaxed);
    for (int spins = 1; door_.load(std::memory_order_acquire) != 0; ++spins) relax(spins);
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  static constexpr uint32_t kOpen = 1U << 31;

  void start_workers() {
    // Workers inherit a mask of every signal, so that signals reach the program's own threads.
    sigset_t all;
    sigset_t saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    try {
      for (size_t i = 1; i < shares_.size(); ++i) std::thread([this, i] { serve(i); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the other threads take the missing shares.
    }
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  }

  void serve(size_t self) {
    pthread_setname_np(pthread_self(), "tensormill");
    const FlushDenormals flush;
    for (uint32_t seen = 0;;) {
      seen = await_generation_after(seen);
      if (const int core = sched_getcpu(); core == callers_core_.load(std::memory_order_relaxed)) leave_core(core);
      uint32_t door = door_.load(std::memory_order_relaxed);
      while ((door & kOpen) != 0 && !door_.compare_exchange_weak(door, door + 1, std::memory_order_acquire)) {
      }
      if ((door & kOpen) == 0) continue;
      work(self);
      door_.fetch_sub(1, std::memory_order_release);
    }
  }

  uint32_t await_generation_after(uint32_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (int spins = 1; generation_.load(std::memory_order_acquire) == seen; ++spins) {
      relax(spins);
      if (spins % 64 == 0 && std::chrono::steady_clock::now() > deadline) {
        sleepers_.fetch_add(1);
        generation_.wait(seen);
        sleepers_.fetch_sub(1);
      }
    }
    return generation_.load(std::memory_order_acquire);
  }

  void work(size_t self) {
    try {
      for (size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(self + i) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
          if (index < share.end) (*task_)(index);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::vector<Share> shares_;
  const absl::FunctionRef<void(int64_t)>* task_ = nullptr;
  std::atomic<uint32_t> generation_;  // Counts the loops, and is what workers wait on.
  std::atomic<uint32_t> door_;        // kOpen while workers may come in, plus the number inside.
  std::atomic<int> sleepers_;
  std::atomic<int> callers_core_;
  std::atomic<bool> busy_;
  std::atomic<bool> failed_;
  std::exception_ptr failure_;
  bool started_ = false;
};

// Never destroyed: its threads outlive main. A forked child has none of them, and takes a new pool.
ThreadPool& pool() {
  static ThreadPool* instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new ThreadPool(thread_count()); });
    return new ThreadPool(thread_count());
  }();
  return *instance;
}

}  // namespace

int thread_count() {
  static const int count = [] {
    const char* setting = std::getenv("TENSORMILL_NUM_THREADS");
    const int64_t requested = setting != nullptr ? std::strtol(setting, nullptr, 10) : 0;
    return requested > 0 ? static_cast<int>(std::min<int64_t>(requested, CPU_SETSIZE)) : available_cores();
  }();
  return count;
}

void parallel_for(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  if (count > 1 && thread_count() > 1 && pool().try_run(count, task)) return;
  for (int64_t index = 0; index < count; ++index) task(index);
}

}  // namespace tensormill
