// One session's place among the workers. A thread of its own joins the others, and then runs collectives in the order
// in which they were started. Any thread may call any method.
//
// After a failure the workers may hold different values, so a group that has failed closes its connections, which
// fails the others too, and stays failed. A new session makes a new group.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "base/cancellation.h"
#include "collectives/algorithms.h"

namespace tensormill::collectives {

class Group final : public Object {
 public:
  using Done = std::function<void(Tensor result, std::optional<Error> error)>;

  explicit Group(Membership members);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() override;

  const Membership& members() const { return members_; }

  // `done` is called once, on the group's thread. It must not own the group.
  void start(Collective collective, Done done);

  void fail(Error reason);

 private:
  struct Request {
    Collective collective;
    Done done;
  };

  void serve();
  std::optional<Request> next_request(bool is_connected);

  const Membership members_;
  Cancellation failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> requests_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace tensormill::collectives
