// Runs the shares that other tasks' sessions send to a server. What it keeps for a session, such as its plans, random
// streams and unshared queues, lasts until that session closes or its link breaks. Any thread may call it.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "distributed/switchboard.h"
#include "runtime/environment.h"

namespace tensormill::distributed {

class Worker {
 public:
  // The switchboard must outlast it.
  Worker(Switchboard& switchboard, std::shared_ptr<Site> site) : switchboard_(switchboard), site_(std::move(site)) {}

  // It does not wait.
  void handle(Letter request);

  void forget_sessions_of(const Link& link);

  // Their later steps fail.
  void abort_sessions();

 private:
  struct Guest;
  class Run;

  std::shared_ptr<Guest> guest_for(const Letter& start);  // Null if its session has closed.
  void dismiss(std::shared_ptr<Guest> guest);

  Switchboard& switchboard_;
  std::shared_ptr<Site> site_;
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Guest>> guests_;  // By session.
  std::deque<uint64_t> closed_;  // Recent sessions, whose last word may have overtaken the start of a run.
};

}  // namespace tensormill::distributed
