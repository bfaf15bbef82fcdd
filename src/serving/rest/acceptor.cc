#include "serving/rest/acceptor.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>

namespace tensormill::serving {

Acceptor::Acceptor(std::vector<Descriptor> listeners, std::function<bool()> has_room,
                   std::function<void(Descriptor)> take)
    : listeners_(std::move(listeners)),
      has_room_(std::move(has_room)),
      take_(std::move(take)),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

Acceptor::~Acceptor() {
  thread_.request_stop();
  for (const Descriptor& listener : listeners_) shutdown(listener.get(), SHUT_RDWR);  // Which wakes the thread.
}

void Acceptor::serve(const std::stop_token& stop) const {
  constexpr auto kPause = std::chrono::milliseconds(10);
  std::vector<pollfd> wanted;
  wanted.reserve(listeners_.size());
  for (const Descriptor& listener : listeners_) wanted.push_back({listener.get(), POLLIN, 0});
  while (!stop.stop_requested()) {
    poll(wanted.data(), wanted.size(), -1);
    for (const Descriptor& listener : listeners_) {
      if (!accept_all(listener) && !stop.stop_requested()) std::this_thread::sleep_for(kPause);
    }
  }
}

bool Acceptor::accept_all(const Descriptor& listener) const {
  while (has_room_()) {
    std::optional<Descriptor> socket = accept_call(listener);
    if (!socket) return errno == EAGAIN;
    take_(*std::move(socket));
  }
  return false;
}

}  // namespace tensormill::serving
