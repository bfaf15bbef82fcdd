// A server's links to the other tasks, and the inboxes into which it sorts what they bring. Any thread may call it.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "distributed/crew.h"
#include "distributed/link.h"
#include "tensormill/distributed/tasks.pb.h"

namespace tensormill::distributed {

struct Letter {
  std::shared_ptr<Link> from;
  wire::Envelope envelope;
  std::vector<Tensor> bulk;
};

// Throws if the message is over protobuf's limit.
Parcel seal(const wire::Envelope& envelope, std::vector<Tensor> bulk = {});
inline void post(Link& link, const wire::Envelope& envelope) { link.send(std::make_shared<Parcel>(seal(envelope))); }

// What has come for one run. A broken link wakes its listener too.
class Inbox {
 public:
  void listen(std::function<void()> wake);
  void add(Letter letter);
  void wake();
  std::vector<Letter> take(std::chrono::milliseconds patience = {});
  bool has_abort() const { return has_abort_; }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::vector<Letter> letters_;
  std::function<void()> wake_;
  std::atomic<bool> has_abort_;
};

class Switchboard {
 public:
  struct Options {
    Identity self;
    std::map<std::string, Address> addresses;  // By task.
    RpcOptions rpc;
    Means means;
    std::function<void(Letter)> on_request;  // For what is not part of a run that has started.
    std::function<void(const Link&)> on_break;
  };

  explicit Switchboard(Options options);

  const std::string& task() const { return options_.self.task; }
  std::chrono::milliseconds peer_timeout() const { return options_.rpc.peer_timeout; }
  Crew& crew() { return crew_; }

  // Greater than all before it, and unlike those of other servers.
  uint64_t new_id() { return ++last_id_; }

  // The link that this server has dialed, or a new one if that has broken. It waits for the task to be up.
  std::shared_ptr<Link> link_to(const std::string& task, Poll poll);

  // Serves a link that another task has dialed, until it breaks.
  void answer(Stream& stream);

  // Takes over the socket on which another task has called for a link's TLS line.
  void admit(Descriptor socket, const std::string& ticket) const;

  // A run's letters may come before it starts. Those that come after it has failed are dropped.
  std::shared_ptr<Inbox> open_inbox(uint64_t run);
  void close_inbox(uint64_t run, bool has_failed);

  // Breaks every link, now and later.
  void stop();

 private:
  using Clock = std::chrono::steady_clock;

  struct Box {
    std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
    Clock::time_point expiry = Clock::time_point::max();
  };

  struct Peer {
    std::timed_mutex dialing;
    std::shared_ptr<Link> link;
  };

  std::shared_ptr<Link> dial(const std::string& task, Poll poll);
  void serve(const std::shared_ptr<Link>& link, Stream& stream);
  void sort(const std::shared_ptr<Link>& link, Parcel parcel);
  std::vector<std::shared_ptr<Inbox>> all_inboxes();

  Options options_;
  std::atomic<uint64_t> last_id_;
  Crew crew_;

  std::mutex mutex_;
  std::map<std::string, Peer> peers_;
  std::set<std::shared_ptr<Link>> links_;
  std::map<uint64_t, Box> boxes_;
  std::deque<uint64_t> failed_runs_;
  std::atomic<bool> is_stopped_;
};

}  // namespace tensormill::distributed
