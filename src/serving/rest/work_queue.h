// A bounded queue of tasks, and the threads that run them, which start as they are needed. Any thread may call it.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace tensormill::serving {

class WorkQueue {
 public:
  WorkQueue(size_t most_threads, size_t most_waiting) : most_threads_(most_threads), most_waiting_(most_waiting) {}

  // Finishes the tasks that have started, and drops the rest.
  ~WorkQueue() {
    {
      const std::lock_guard lock(mutex_);
      is_closed_ = true;
    }
    has_news_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  // False if it is full. The task must not throw.
  bool push(std::function<void()> task) {
    {
      const std::lock_guard lock(mutex_);
      if (tasks_.size() >= most_waiting_) return false;
      if (busy_ + tasks_.size() >= threads_.size() && threads_.size() < most_threads_) {
        threads_.emplace_back([this] { work(); });
      }
      tasks_.push_back(std::move(task));
    }
    has_news_.notify_one();
    return true;
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      has_news_.wait(lock, [this] { return is_closed_ || !tasks_.empty(); });
      if (is_closed_) return;
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      ++busy_;
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      --busy_;
    }
  }

  const size_t most_threads_;
  const size_t most_waiting_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  size_t busy_ = 0;
  bool is_closed_ = false;
};

}  // namespace tensormill::serving
