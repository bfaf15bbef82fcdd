#include "distributed/doorway.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <vector>

#include "base/error.h"
#include "collectives/channel.h"

namespace tensormill::distributed {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kLongestSleepMs = 1000;

int open_port(const Address& address) try {
  try {
    if (address.host == "0.0.0.0") return collectives::listen_at(to_string(Address{"::", address.port}));
  } catch (const Error&) {
    return collectives::listen_at(to_string(address));  // The machine has no IPv6.
  }
  return collectives::listen_at(to_string(address));
} catch (const Error& error) {
  throw Error(Code::kUnknown, fmt::format("{}. TENSORMILL_LISTEN_HOST can name another address", error.what()));
}

}  // namespace

struct Doorway::Caller {
  int socket;
  Clock::time_point limit;
  std::string ticket;
  bool has_spoken = false;
};

Doorway::Doorway(const Address& resolved, std::chrono::milliseconds patience, Usher usher)
    : socket_(open_port(resolved)), patience_(patience), usher_(std::move(usher)), thread_([this] { serve(); }) {}

Doorway::~Doorway() {
  is_stopping_ = true;
  shutdown(socket_, SHUT_RDWR);  // Which wakes the thread.
  thread_.join();
  close(socket_);
}

int Doorway::port() const {
  sockaddr_in6 address{};  // Both families have the port in one place.
  socklen_t size = sizeof(address);
  getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

void Doorway::serve() {
  std::vector<Caller> callers;
  while (!is_stopping_) {
    std::vector<pollfd> wanted{{socket_, POLLIN, 0}};
    for (const Caller& caller : callers) wanted.push_back({caller.socket, POLLIN, 0});
    poll(wanted.data(), wanted.size(), kLongestSleepMs);
    for (size_t i = 0; i < callers.size(); ++i) callers[i].has_spoken = wanted[i + 1].revents != 0;
    std::erase_if(callers, [this](Caller& caller) { return attend(caller); });
    if (wanted.front().revents == 0) continue;
    if (const int socket = accept4(socket_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); socket >= 0) {
      const int yes = 1;
      setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
      callers.push_back({socket, Clock::now() + patience_});
    } else if (errno != EAGAIN && !is_stopping_) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));  // It is out of descriptors, for now.
    }
  }
  for (const Caller& caller : callers) close(caller.socket);
}

// Says whether it is done with the caller.
bool Doorway::attend(Caller& caller) const {
  std::array<char, kTicketBytes> bytes{};
  bool has_left = Clock::now() > caller.limit;
  if (caller.has_spoken) {
    if (caller.ticket.empty() && recv(caller.socket, bytes.data(), 1, MSG_PEEK) == 1 && bytes[0] != kTicketMark) {
      usher_(caller.socket, "");
      return true;
    }
    const ssize_t count = recv(caller.socket, bytes.data(), bytes.size() - caller.ticket.size(), 0);
    has_left |= count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    if (count > 0 && caller.ticket.append(bytes.data(), count).size() == bytes.size()) {
      usher_(caller.socket, caller.ticket);
      return true;
    }
  }
  if (has_left) close(caller.socket);
  return has_left;
}

}  // namespace tensormill::distributed
