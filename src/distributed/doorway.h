// A server's one port. Most who call there want gRPC; one who begins with a ticket wants a TLS line. A thread of its
// own tells them apart, and hands each socket on with nothing else read from it.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "base/socket.h"

namespace tensormill::distributed {

class Doorway {
 public:
  // A ticket's first byte begins neither TLS nor HTTP/2.
  static constexpr char kTicketMark = 1;
  static constexpr int kTicketBytes = 17;

  // The ticket is empty for gRPC.
  using Usher = std::function<void(Descriptor socket, const std::string& ticket)>;

  // It hangs up on a caller who has not made itself known within `patience`.
  Doorway(const Address& resolved, std::chrono::milliseconds patience, Usher usher);
  ~Doorway();
  Doorway(const Doorway&) = delete;
  Doorway& operator=(const Doorway&) = delete;

  int port() const { return port_of(listener_); }

 private:
  struct Caller;

  void serve();
  bool attend(Caller& caller) const;

  Descriptor listener_;
  std::chrono::milliseconds patience_;
  Usher usher_;
  std::atomic<bool> is_stopping_;
  std::thread thread_;
};

}  // namespace tensormill::distributed
