// A connection between two tasks, over one gRPC stream. The stream authenticates them, carries the heartbeats, and sets
// up a line if they can have one; otherwise it carries the parcels too. A link that has broken stays broken.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "distributed/parcel.h"
#include "distributed/rpc.h"
#include "distributed/tls_line.h"
#include "distributed/ucx_line.h"
#include "runtime/device_list.h"

namespace tensormill::distributed {

inline constexpr const char* kLinkMethod = "/tensormill.Task/Link";

// What a task tells the others of itself.
struct Identity {
  std::string task;
  std::vector<DeviceInfo> devices;
};

// The kinds of line that a task can have. Either may be null.
struct Means {
  std::unique_ptr<UcxContext> ucx;
  std::unique_ptr<TlsContext> tls;
  std::chrono::milliseconds patience;  // For setting one up.
};

class Link : public std::enable_shared_from_this<Link> {
 public:
  using Deliver = std::function<void(const std::shared_ptr<Link>&, Parcel)>;

  // The end that answers, and the one that has called a task.
  Link() : is_dialed_(false) {}
  Link(std::string task, Address address) : is_dialed_(true), address_(std::move(address)), peer_{std::move(task)} {}

  // Serves the link on the calling thread until it breaks. `deliver` is called from that thread or another.
  void run(Stream& stream, const Identity& self, const Means& means, const Deliver& deliver);

  // Any thread may call the rest.

  void await_greeting(Poll poll);  // Throws if it breaks first.
  bool was_open() const { return was_open_; }
  const Identity& peer() const { return peer_; }  // Once it has been open.
  bool is_dialed() const { return is_dialed_; }

  // It never waits. The parcel is released once its tensors are no longer needed, or the link is broken.
  void send(std::shared_ptr<const Parcel> parcel);

  void sever(const Error& reason);
  bool is_broken() const { return is_broken_; }
  Error failure() const;  // Once it is broken. It names the peer.

 private:
  void greet(Stream& stream, const Identity& self, const Means& means, const Deliver& deliver);
  void write_parcels(Stream& stream);

  const bool is_dialed_;
  const Address address_;
  Identity peer_;
  std::atomic<bool> was_open_;
  std::atomic<bool> is_broken_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Error reason_{Code::kUnavailable, ""};
  Stream* stream_ = nullptr;
  std::unique_ptr<Line> line_;
  bool sends_on_line_ = false;
  std::deque<std::shared_ptr<const Parcel>> queue_;  // For the stream.
};

}  // namespace tensormill::distributed
