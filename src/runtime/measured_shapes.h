// The shapes that a session's steps have had in its own process, where the graph leaves them open. Any thread may call
// it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <mutex>

#include "graph/graph.h"

namespace tensormill {

class MeasuredShapes {
 public:
  // Shapes are noted only while there is one of these.
  class Interest {
   public:
    explicit Interest(MeasuredShapes& shapes) : count_(shapes.interests_) { ++count_; }
    ~Interest() { --count_; }
    Interest(const Interest&) = delete;
    Interest& operator=(const Interest&) = delete;

   private:
    std::atomic<int>& count_;
  };

  bool are_wanted() const { return interests_.load(std::memory_order_relaxed) > 0; }

  void note(const Output& output, const Shape& shape) {
    if (!output.shape().is_known()) note(*output.node, output.index, shape);
  }
  void note(const Node& node, int index, const Shape& shape) {
    const std::lock_guard lock(mutex_);
    shapes_[{&node, index}] = shape;
  }

  // The latest that was noted, or else the graph's.
  Shape of(const Output& output) const {
    if (output.shape().is_known()) return output.shape();
    const std::lock_guard lock(mutex_);
    const auto found = shapes_.find({output.node, output.index});
    return found != shapes_.end() ? found->second : output.shape();
  }

 private:
  std::atomic<int> interests_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<std::pair<const Node*, int>, Shape> shapes_;
};

}  // namespace tensormill
