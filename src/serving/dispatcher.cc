#include "serving/dispatcher.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <span>
#include <system_error>
#include <utility>

#include "base/cores.h"
#include "base/error.h"

namespace tensormill::serving {
namespace {

using namespace std::chrono_literals;

constexpr int kTasksPerCore = 4;
constexpr auto kTick = 2ms;  // Each costs a busy core some microseconds.
constexpr auto kLeastTimeBetweenPolls = 500us;
constexpr uint32_t kEdges = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;

// A thread that is calling handlers will take a task next, so the first needs nobody to be woken.
thread_local const Dispatcher* being_polled = nullptr;

bool control(const Descriptor& epoll, int operation, const Descriptor& watched, uint32_t events) {
  epoll_event event{events, {.fd = watched.get()}};
  return epoll_ctl(epoll.get(), operation, watched.get(), &event) == 0;
}

}  // namespace

Dispatcher::Dispatcher(QueueLimits limits)
    : limits_{limits.running > 0 ? limits.running : kTasksPerCore * available_cores(), limits.waiting},
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  control(epoll_, EPOLL_CTL_ADD, bell_, EPOLLIN | EPOLLET);
  const Lock lock(mutex_);
  supervisor_ = std::jthread([this] { supervise(); });
  for (int seats = std::min(available_cores(), limits_.running); seats > 0; --seats) offer_seat();
}

Dispatcher::~Dispatcher() {
  Lock lock(mutex_);
  is_closed_ = true;
  unlock(lock, true);
  has_free_seat_.notify_all();
  has_work_to_supervise_.notify_one();
  supervisor_.join();
  for (Worker& worker : workers_) worker.thread.join();
}

bool Dispatcher::push(Task task) {
  Lock lock(mutex_);
  if (std::ssize(tasks_) - limits_.waiting >= limits_.running - running_) return false;
  tasks_.push_back(std::move(task));
  unlock(lock, runnable() > (being_polled == this ? 1 : 0));
  return true;
}

void Dispatcher::watch(const Descriptor& descriptor, Handler handler) {
  const Lock lock(handlers_mutex_);
  if (!control(epoll_, EPOLL_CTL_ADD, descriptor, kEdges)) {
    throw resource_exhausted("Cannot watch a socket: {}", std::strerror(errno));
  }
  handlers_[descriptor.get()] = std::make_shared<Handler>(std::move(handler));
}

void Dispatcher::look_again(const Descriptor& descriptor) { control(epoll_, EPOLL_CTL_MOD, descriptor, kEdges); }

void Dispatcher::forget(const Descriptor& descriptor) {
  const Lock lock(handlers_mutex_);
  control(epoll_, EPOLL_CTL_DEL, descriptor, 0);
  handlers_.erase(descriptor.get());
}

int64_t Dispatcher::runnable() const { return std::min<int64_t>(std::ssize(tasks_), limits_.running - running_); }

// A thread that was woken under the lock would take the core only to wait for it. Whoever hears the bell rings it again
// if there is more to do.
void Dispatcher::unlock(Lock& lock, bool wakes_a_sleeper) {
  const bool rings = wakes_a_sleeper && sleepers_ > 0 && !std::exchange(has_rung_, true);
  lock.unlock();
  if (rings) eventfd_write(bell_.get(), 1);
}

void Dispatcher::offer_seat() {
  if (++free_seats_ <= spare_workers_) return has_free_seat_.notify_one();
  Worker& worker = workers_.emplace_back();
  try {
    worker.thread = std::jthread([this, &worker] { work(worker); });
    ++spare_workers_;
  } catch (const std::system_error&) {
    workers_.pop_back();  // The seat waits for a task to end.
  }
}

void Dispatcher::work(Worker& self) {
  Lock lock(mutex_);
  Clock::time_point next_poll;
  while (!is_closed_) {
    if (!self.has_seat) {
      has_free_seat_.wait(lock, [&] { return is_closed_ || free_seats_ > 0; });
      --free_seats_;
      --spare_workers_;
      self.has_seat = true;
      continue;
    }
    if (runnable() == 0 || Clock::now() >= next_poll) next_poll = poll(lock);
    if (runnable() > 0 && !is_closed_) run_next(lock, self);
  }
  unlock(lock, true);
}

Dispatcher::Clock::time_point Dispatcher::poll(Lock& lock) {
  const bool sleeps = runnable() == 0;
  sleepers_ += sleeps;
  lock.unlock();
  std::array<epoll_event, 128> room;
  const std::span events(room.data(), std::max(epoll_wait(epoll_.get(), room.data(), room.size(), sleeps ? -1 : 0), 0));
  lock.lock();
  sleepers_ -= sleeps;
  if (std::ranges::any_of(events, [&](const epoll_event& event) { return event.data.fd == bell_.get(); })) {
    has_rung_ = false;
  }
  lock.unlock();

  const Clock::time_point start = Clock::now();
  being_polled = this;
  for (const epoll_event& event : events) {
    Lock finding(handlers_mutex_);
    const auto found = handlers_.find(int{event.data.fd});
    if (found == handlers_.end()) continue;
    const std::shared_ptr<Handler> handler = found->second;
    finding.unlock();
    (*handler)(event.events);
  }
  being_polled = nullptr;
  const Clock::time_point end = Clock::now();
  lock.lock();
  // However fast requests come to be refused, those in the queue get half of the time.
  return end + std::max<Clock::duration>(end - start, kLeastTimeBetweenPolls);
}

void Dispatcher::run_next(Lock& lock, Worker& self) {
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  ++running_;
  self.task_tick = tick_;
  needs_supervision_ = true;
  const bool wakes_supervisor = std::exchange(is_supervisor_asleep_, false);
  unlock(lock, runnable() > 0);
  if (wakes_supervisor) has_work_to_supervise_.notify_one();
  std::exchange(task, nullptr)();
  lock.lock();
  --running_;
  self.task_tick.reset();
  if (self.has_seat) return;
  ++spare_workers_;
  unlock(lock, runnable() > 0);
  lock.lock();
}

void Dispatcher::supervise() {
  Lock lock(mutex_);
  while (!is_closed_) {
    is_supervisor_asleep_ = !std::exchange(needs_supervision_, false);
    has_work_to_supervise_.wait(lock, [&] { return is_closed_ || !is_supervisor_asleep_; });
    if (has_work_to_supervise_.wait_for(lock, kTick, [&] { return is_closed_; })) return;
    for (Worker& worker : workers_) {
      if (!worker.has_seat || !worker.task_tick) continue;
      if (*worker.task_tick == tick_) {
        needs_supervision_ = true;
      } else {
        worker.has_seat = false;
        offer_seat();
      }
    }
    ++tick_;
  }
}

}  // namespace tensormill::serving
