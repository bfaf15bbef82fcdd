// Parcels between two processes through UCX: shared memory, RDMA or TCP. Large tensors go from buffer to buffer.
//
// Each line has a UCX worker and a thread of its own. So a peer that dies while it writes to a shared queue stalls no
// other, and several peers' tensors are copied at once.
#pragma once

#include <memory>
#include <string>

#include "distributed/line.h"
#include "distributed/settings.h"

struct ucp_context;

namespace tensormill::distributed {

// What a server's lines share. It must outlast them.
class UcxContext {
 public:
  // Null if UCX is not installed, or is not wanted. TCP listens on that interface alone.
  static std::unique_ptr<UcxContext> open(Transport transport, const std::string& interface);

  UcxContext(ucp_context* handle, std::string network) : handle_(handle), network_(std::move(network)) {}
  ~UcxContext();
  UcxContext(const UcxContext&) = delete;
  UcxContext& operator=(const UcxContext&) = delete;

  ucp_context* handle() const { return handle_; }
  const std::string& network() const { return network_; }  // "rdma", "tcp", or empty for shared memory alone.

  // Equal for two processes that can share memory, and wake each other.
  static std::string locality();

 private:
  ucp_context* handle_;
  std::string network_;
};

class UcxLine final : public Line {
 public:
  // It refuses any message that lacks the token. A neighbour is a peer with which it is to share memory.
  UcxLine(const UcxContext& context, const std::string& token, bool is_neighbour, Owner owner);
  ~UcxLine() override;
  UcxLine(const UcxLine&) = delete;
  UcxLine& operator=(const UcxLine&) = delete;

  const std::string& address() const;
  bool connect(const std::string& peer_address);  // False if UCX has no way there.
  void send(std::shared_ptr<const Parcel> parcel) override;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tensormill::distributed
