// Stream sockets. None of them blocks, or passes to a program that this one starts. Any thread may call these.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/address.h"

namespace tensormill {

// Owns a socket, or anything else that can be polled.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number);  // The result of a system call. Throws if that failed.
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

void set_option(const Descriptor& socket, int level, int name, int value);

// One socket for each of the host's addresses that this machine has. "0.0.0.0" and "::" each give one for all of them,
// in both families. Throws kUnavailable if it has none, or the port is taken.
std::vector<Descriptor> listen_on(const Address& address, bool shares_port = false);

// A Unix socket, in place of any that an earlier server left.
Descriptor listen_at(const std::string& path);

int port_of(const Descriptor& listener);

// Nothing if nobody is calling, or no descriptor is free, as errno then says.
std::optional<Descriptor> accept_call(const Descriptor& listener);

// The connection may still be under way. Successive attempts go round the host's addresses. Throws kUnavailable.
Descriptor connect_to(const Address& address, int attempt);

}  // namespace tensormill
