#include "distributed/doorway.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <vector>

#include "base/error.h"

namespace tensormill::distributed {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kLongestSleepMs = 1000;

Descriptor open_port(const Address& resolved) try {
  return std::move(listen_on(resolved).front());
} catch (const Error& error) {
  throw Error(Code::kUnknown, fmt::format("{}. TENSORMILL_LISTEN_HOST can name another address", error.what()));
}

}  // namespace

struct Doorway::Caller {
  Descriptor socket;
  Clock::time_point limit;
  std::string ticket;
  bool has_spoken = false;
};

Doorway::Doorway(const Address& resolved, std::chrono::milliseconds patience, Usher usher)
    : listener_(open_port(resolved)), patience_(patience), usher_(std::move(usher)), thread_([this] { serve(); }) {}

Doorway::~Doorway() {
  is_stopping_ = true;
  shutdown(listener_.get(), SHUT_RDWR);  // Which wakes the thread.
  thread_.join();
}

void Doorway::serve() {
  std::vector<Caller> callers;
  while (!is_stopping_) {
    std::vector<pollfd> wanted{{listener_.get(), POLLIN, 0}};
    for (const Caller& caller : callers) wanted.push_back({caller.socket.get(), POLLIN, 0});
    poll(wanted.data(), wanted.size(), kLongestSleepMs);
    for (size_t i = 0; i < callers.size(); ++i) callers[i].has_spoken = wanted[i + 1].revents != 0;
    std::erase_if(callers, [this](Caller& caller) { return attend(caller); });
    if (wanted.front().revents == 0) continue;
    if (std::optional<Descriptor> socket = accept_call(listener_)) {
      callers.push_back({std::move(*socket), Clock::now() + patience_});
    } else if (errno != EAGAIN && !is_stopping_) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));  // It is out of descriptors, for now.
    }
  }
}

// Says whether it is done with the caller.
bool Doorway::attend(Caller& caller) const {
  std::array<char, kTicketBytes> bytes{};
  bool has_left = Clock::now() > caller.limit;
  if (caller.has_spoken) {
    if (caller.ticket.empty() && recv(caller.socket.get(), bytes.data(), 1, MSG_PEEK) == 1 && bytes[0] != kTicketMark) {
      usher_(std::move(caller.socket), "");
      return true;
    }
    const ssize_t count = recv(caller.socket.get(), bytes.data(), bytes.size() - caller.ticket.size(), 0);
    has_left |= count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    if (count > 0 && caller.ticket.append(bytes.data(), count).size() == bytes.size()) {
      usher_(std::move(caller.socket), caller.ticket);
      return true;
    }
  }
  return has_left;
}

}  // namespace tensormill::distributed
