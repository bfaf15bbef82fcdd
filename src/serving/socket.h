// The sockets of a model server. None of them blocks.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace tensormill::serving {

// Owns a socket, or anything else that epoll can watch.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number);  // The result of a system call. Throws if that failed.
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  ~Descriptor();

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

void set_option(const Descriptor& socket, int level, int name, int value);

// One socket for each of the host's addresses that this machine has. Throws if it has none, or the port is taken.
std::vector<Descriptor> listen_on(const std::string& host, int port, bool shares_port = false);

// A Unix socket, in place of any that an earlier server left.
Descriptor listen_at(const std::string& path);

}  // namespace tensormill::serving
