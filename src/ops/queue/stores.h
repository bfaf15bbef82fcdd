// The orders in which elements can leave a queue.
#pragma once

#include <deque>
#include <map>

#include "ops/queue/queue.h"
#include "ops/random/philox.h"

namespace tensormill::ops {

class FifoStore final : public Queue::Store {
 public:
  int64_t size() const override { return std::ssize(elements_); }
  bool can_take(bool /*is_closed*/) const override { return !elements_.empty(); }
  void put(Queue::Element element) override { elements_.push_back(std::move(element)); }
  void put_back(Queue::Element element) override { elements_.push_front(std::move(element)); }

  Queue::Element take() override {
    Queue::Element first = std::move(elements_.front());
    elements_.pop_front();
    return first;
  }

 private:
  std::deque<Queue::Element> elements_;
};

// The least first component goes first, and equal ones in the order of their arrival.
class PriorityStore final : public Queue::Store {
 public:
  int64_t size() const override { return std::ssize(elements_); }
  bool can_take(bool /*is_closed*/) const override { return !elements_.empty(); }
  Queue::Element take() override { return std::move(elements_.extract(elements_.begin()).mapped()); }
  void put(Queue::Element element) override { insert(std::move(element), ++arrivals_); }
  void put_back(Queue::Element element) override { insert(std::move(element), -++arrivals_); }

 private:
  void insert(Queue::Element element, int64_t turn) {
    const int64_t priority = *element.front().data<int64_t>();
    elements_.emplace(std::pair(priority, turn), std::move(element));
  }

  std::map<std::pair<int64_t, int64_t>, Queue::Element> elements_;
  int64_t arrivals_ = 0;
};

// Any element may go, while more than `reserve` are there to choose from or no more can come.
class ShuffleStore final : public Queue::Store {
 public:
  ShuffleStore(int64_t reserve, RandomState<uint64_t> random) : reserve_(reserve), words_(random) {}

  int64_t size() const override { return std::ssize(elements_); }
  bool can_take(bool is_closed) const override { return size() > (is_closed ? 0 : reserve_); }
  void put(Queue::Element element) override { elements_.push_back(std::move(element)); }
  void put_back(Queue::Element element) override { put(std::move(element)); }

  Queue::Element take() override {
    elements_[words_.next() % elements_.size()].swap(elements_.back());
    Queue::Element chosen = std::move(elements_.back());
    elements_.pop_back();
    return chosen;
  }

 private:
  int64_t reserve_;
  WordStream words_;
  std::vector<Queue::Element> elements_;
};

}  // namespace tensormill::ops
