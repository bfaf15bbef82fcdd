// Accepts connections on a thread of its own. libmicrohttpd takes only ten in each round of its work, so a crowd that
// came to a busy server would wait for seconds before it was answered or refused.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "base/socket.h"

namespace tensormill::serving {

class Acceptor {
 public:
  // Its thread calls both functions. Callers wait in the system's backlog while there is no room, or no descriptor.
  Acceptor(std::vector<Descriptor> listeners, std::function<bool()> has_room, std::function<void(Descriptor)> take);
  ~Acceptor();
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;

 private:
  void serve(const std::stop_token& stop) const;

  // Says whether it has left nobody waiting.
  bool accept_all(const Descriptor& listener) const;

  const std::vector<Descriptor> listeners_;
  const std::function<bool()> has_room_;
  const std::function<void(Descriptor)> take_;
  std::jthread thread_;
};

}  // namespace tensormill::serving
