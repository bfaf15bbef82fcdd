// Where a server listens. Any thread may call these.
#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>
#include <vector>

namespace tensormill {

// As the system's calls take it.
struct SocketAddress {
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_storage storage;
  socklen_t size;
};

struct Address {
  // "host:port" or "[v6]:port", with or without "grpc://" before it. Throws kInvalidArgument.
  static Address parse(std::string_view text);

  // Each that the host has, once. There is at least one. Throws kUnavailable.
  std::vector<SocketAddress> look_up() const;

  // With a number for its host: the first for IPv4, if it has any. Throws kUnavailable.
  Address resolved() const;

  // The network interface that has this resolved address, or nothing.
  std::string interface() const;

  bool operator==(const Address&) const = default;

  std::string host;
  int port = 0;
};

std::string to_string(const Address& address);

}  // namespace tensormill
