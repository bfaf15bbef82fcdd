// The threads of a front end. They watch its sockets and run its requests from one bounded queue. Any thread may call
// it.
//
// There is a seat for each core. A seated thread reads what has arrived, and then runs it, so a quick request wakes no
// other thread. It looks at the sockets again between tasks, which keeps a backlog in the queue, where it is counted
// and can be refused. A thread whose task takes more than a few milliseconds loses its seat to a spare one.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "base/socket.h"

namespace tensormill::serving {

struct QueueLimits {
  int running = 0;  // Zero for four on each core, so that a slow model does not hold up a quick one.
  int waiting = 1024;
};

class Dispatcher {
 public:
  // Neither may throw. A handler must be quick, and is given epoll's events.
  using Task = std::function<void()>;
  using Handler = std::function<void(uint32_t events)>;

  explicit Dispatcher(QueueLimits limits);
  ~Dispatcher();  // Finishes the tasks that have started, and drops the rest.

  bool push(Task task);  // False if the queue is full.

  // The handler is called when the descriptor becomes readable or writable, and not again while it stays so. Calls may
  // overlap, have no cause, or come just after forget().
  void watch(const Descriptor& descriptor, Handler handler);
  void look_again(const Descriptor& descriptor);  // For a handler that has left something unread.
  void forget(const Descriptor& descriptor);

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

  struct Worker {
    std::jthread thread;
    bool has_seat = false;
    std::optional<int64_t> task_tick;  // When its task began.
  };

  int64_t runnable() const;
  void unlock(Lock& lock, bool wakes_a_sleeper);
  void offer_seat();
  void work(Worker& self);
  Clock::time_point poll(Lock& lock);  // Gives the time for the next.
  void run_next(Lock& lock, Worker& self);
  void supervise();

  const QueueLimits limits_;
  const Descriptor epoll_;
  const Descriptor bell_;  // Wakes a thread that sleeps in epoll.

  std::mutex handlers_mutex_;
  absl::flat_hash_map<int, std::shared_ptr<Handler>> handlers_;

  std::mutex mutex_;
  std::deque<Task> tasks_;
  int running_ = 0;
  int sleepers_ = 0;
  int spare_workers_ = 0;
  int free_seats_ = 0;
  int64_t tick_ = 0;
  bool has_rung_ = false;
  bool needs_supervision_ = false;  // A seated thread has run a task since the last tick.
  bool is_supervisor_asleep_ = false;
  bool is_closed_ = false;
  std::condition_variable has_free_seat_;
  std::condition_variable has_work_to_supervise_;
  std::list<Worker> workers_;
  std::jthread supervisor_;
};

}  // namespace tensormill::serving
