#include "serving/socket.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <set>
#include <string_view>

#include "base/error.h"

namespace tensormill::serving {
namespace {

constexpr int kKind = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

Error cannot_listen(const std::string& place, const char* cause) {
  return {Code::kUnavailable, fmt::format("Cannot listen on {}: {}", place, cause)};
}

bool bind_and_listen(const Descriptor& socket, const sockaddr* address, socklen_t size) {
  return bind(socket.get(), address, size) == 0 && listen(socket.get(), SOMAXCONN) == 0;
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0) throw resource_exhausted("Cannot open a descriptor: {}", std::strerror(errno));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

void set_option(const Descriptor& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

std::vector<Descriptor> listen_on(const std::string& host, int port, bool shares_port) {
  const std::string place = fmt::format("{}, port {}", host, port);
  const std::string name = host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
  const bool is_everywhere = name == "0.0.0.0";  // In IPv6 too.
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error =
          getaddrinfo(is_everywhere ? nullptr : name.c_str(), std::to_string(port).c_str(), &hints, &first)) {
    throw cannot_listen(place, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> addresses(first, freeaddrinfo);

  std::vector<Descriptor> listeners;
  std::set<std::string_view> seen;
  for (const addrinfo* address = first; address != nullptr; address = address->ai_next) {
    if (!seen.emplace(reinterpret_cast<const char*>(address->ai_addr), address->ai_addrlen).second) continue;
    const int number = socket(address->ai_family, kKind, 0);
    if (number < 0 && errno == EAFNOSUPPORT) continue;
    Descriptor listener(number);
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(listener, SOL_SOCKET, SO_REUSEPORT, shares_port);
    set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, is_everywhere);
    if (bind_and_listen(listener, address->ai_addr, address->ai_addrlen)) {
      listeners.push_back(std::move(listener));
    } else if (errno != EADDRNOTAVAIL) {
      throw cannot_listen(place, std::strerror(errno));
    }
  }
  if (listeners.empty()) throw cannot_listen(place, "The address is not this machine's");
  return listeners;
}

Descriptor listen_at(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) throw cannot_listen(path, std::strerror(ENAMETOOLONG));
  path.copy(address.sun_path, path.size());
  if (struct stat file{}; lstat(path.c_str(), &file) == 0 && S_ISSOCK(file.st_mode)) unlink(path.c_str());
  Descriptor listener(socket(AF_UNIX, kKind, 0));
  if (!bind_and_listen(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address)) {
    throw cannot_listen(path, std::strerror(errno));
  }
  return listener;
}

}  // namespace tensormill::serving
