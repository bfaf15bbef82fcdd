#include "base/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace tensormill {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

std::string reason(int error_number = errno) { return std::generic_category().message(error_number); }

Error cannot_listen(const std::string& place, const std::string& cause) {
  return {Code::kUnavailable, fmt::format("Cannot listen on {}: {}", place, cause)};
}

bool bind_and_listen(const Descriptor& socket, const sockaddr* address, socklen_t size) {
  return bind(socket.get(), address, size) == 0 && listen(socket.get(), SOMAXCONN) == 0;
}

// Those of the host's addresses that this machine has.
std::vector<Descriptor> try_to_listen(const Address& address, bool shares_port) {
  std::vector<Descriptor> listeners;
  for (const SocketAddress& own : address.look_up()) {
    const int number = socket(own.get()->sa_family, SOCK_STREAM | kFlags, 0);
    if (number < 0 && errno == EAFNOSUPPORT) continue;
    Descriptor listener(number);
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(listener, SOL_SOCKET, SO_REUSEPORT, shares_port);
    set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);  // Its default is the administrator's choice.
    if (bind_and_listen(listener, own.get(), own.size)) {
      listeners.push_back(std::move(listener));
    } else if (const int cause = errno; cause != EADDRNOTAVAIL) {
      throw cannot_listen(to_string(address), reason(cause));
    }
  }
  return listeners;
}

// Whoever writes gathers its own small pieces.
Descriptor without_delay(Descriptor socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) throw resource_exhausted("Cannot open a descriptor: {}", reason());
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

std::vector<Descriptor> listen_on(const Address& address, bool shares_port) {
  std::vector<Descriptor> listeners;
  if (address.host == "0.0.0.0") listeners = try_to_listen({"::", address.port}, shares_port);
  if (listeners.empty()) listeners = try_to_listen(address, shares_port);
  if (listeners.empty()) throw cannot_listen(to_string(address), "The address is not this machine's");
  return listeners;
}

Descriptor listen_at(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) throw cannot_listen(path, reason(ENAMETOOLONG));
  path.copy(address.sun_path, path.size());
  if (struct stat file{}; lstat(path.c_str(), &file) == 0 && S_ISSOCK(file.st_mode)) unlink(path.c_str());
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | kFlags, 0));
  if (!bind_and_listen(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address)) {
    throw cannot_listen(path, reason());
  }
  return listener;
}

int port_of(const Descriptor& listener) {
  sockaddr_in6 address{};  // Both families have the port in one place.
  socklen_t size = sizeof address;
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

std::optional<Descriptor> accept_call(const Descriptor& listener) {
  const int number = accept4(listener.get(), nullptr, nullptr, kFlags);
  return number < 0 ? std::nullopt : std::optional(without_delay(Descriptor(number)));
}

Descriptor connect_to(const Address& address, int attempt) {
  const std::vector<SocketAddress> all = address.look_up();
  const SocketAddress& peer = all[attempt % all.size()];
  const int number = socket(peer.get()->sa_family, SOCK_STREAM | kFlags, 0);
  if (number < 0) throw Error(Code::kUnavailable, reason());
  Descriptor line = without_delay(Descriptor(number));
  if (connect(number, peer.get(), peer.size) != 0 && errno != EINPROGRESS) throw Error(Code::kUnavailable, reason());
  return line;
}

}  // namespace tensormill
