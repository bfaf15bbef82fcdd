// Where a task listens. Any thread may call these.
#pragma once

#include <string>
#include <string_view>

namespace tensormill::distributed {

struct Address {
  // "host:port" or "[v6]:port", with or without "grpc://" before it. Throws kInvalidArgument.
  static Address parse(std::string_view text);

  // With a number for its host: the first for IPv4, if it has any. Throws kUnavailable.
  Address resolved() const;

  // The network interface that has this resolved address, or nothing.
  std::string interface() const;

  bool operator==(const Address&) const = default;

  std::string host;
  int port = 0;
};

std::string to_string(const Address& address);

}  // namespace tensormill::distributed
