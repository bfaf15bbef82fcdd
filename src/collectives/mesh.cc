#include "collectives/mesh.h"

#include <algorithm>
#include <cstdint>
#include <list>
#include <span>
#include <utility>

namespace tensormill::collectives {
namespace {

using Clock = std::chrono::steady_clock;

// How soon a wait sees that it should stop, and how often a worker that is not listening yet is called.
constexpr std::chrono::milliseconds kTick{25};

// Callers that have not proved the key may be anyone, so the oldest make way beyond this many.
constexpr size_t kMostStrangers = 512;

// A host that has vanished closes no connection. Probes find that out after this long in silence, and as long again.
constexpr int kSilentSeconds = 5;

// A monitored session would take kUnavailable for a passing fault, and try again for ever.
std::vector<Descriptor> open_port(const std::string& text) {
  const Address address = Address::parse(text);
  try {
    return listen_on(address);
  } catch (const Error& error) {
    throw failed_precondition("{}", error.what());
  }
}

void pause(std::vector<pollfd>& wanted, const Cancellation& stop) {
  if (stop.is_cancelled()) throw stop.reason();
  poll(wanted.data(), wanted.size(), kTick.count());
  wanted.clear();
}

// Each worker calls those of lower rank, and both ends say who they are.
class Joining {
 public:
  explicit Joining(const Membership& members)
      : members_(members),
        own_{members.size(), members.rank},
        credentials_(members.key_file),
        listeners_(open_port(members.addresses[members.rank])),
        peers_(members.size()) {}

  std::vector<std::unique_ptr<Channel>> run(const Cancellation& stop) && {
    const auto deadline = Clock::now() + members_.patience;
    for (std::vector<pollfd> wanted;; pause(wanted, stop)) {
      for (int peer = 0; peer < members_.rank; ++peer) dial(peer);
      for (const Descriptor& listener : listeners_) {
        while (std::optional<Descriptor> caller = accept_call(listener)) answer(std::move(*caller));
        wanted.push_back({.fd = listener.get(), .events = POLLIN});
      }
      calls_.remove_if([&](Call& call) { return is_over(call, wanted); });
      const int missing = first_missing();
      if (missing == members_.size()) break;
      if (Clock::now() > deadline) {
        throw deadline_exceeded("{} did not join the all-reduce within {:g} s: {}", members_.name_of(missing),
                                members_.patience.count(),
                                missing < members_.rank ? peers_[missing].trouble : callers_);
      }
    }
    std::vector<std::unique_ptr<Channel>> channels;
    channels.reserve(peers_.size());
    for (Peer& peer : peers_) channels.push_back(std::move(peer.channel));
    return channels;
  }

 private:
  static constexpr int kCaller = -1;

  struct Greeting {
    int32_t size = 0;
    int32_t rank = 0;
  };

  struct Call {
    std::unique_ptr<Channel> channel;
    int peer;
    Greeting heard;
  };

  struct Peer {
    std::unique_ptr<Channel> channel;
    int attempts = 0;
    Clock::time_point next_attempt;
    std::string trouble = "it has not answered";
  };

  int first_missing() const {
    int peer = 0;
    while (peer < members_.size() && (peer == members_.rank || peers_[peer].channel)) ++peer;
    return peer;
  }

  void dial(int rank) {
    Peer& peer = peers_[rank];
    if (peer.channel || Clock::now() < peer.next_attempt || std::ranges::count(calls_, rank, &Call::peer) > 0) return;
    peer.next_attempt = Clock::now() + kTick;
    try {
      greet(credentials_.dial(Address::parse(members_.addresses[rank]), peer.attempts++), rank);
    } catch (const Error& error) {
      if (error.code() != Code::kUnavailable) throw;
      peer.trouble = error.what();
    }
  }

  void answer(Descriptor caller) {
    if (calls_.size() > kMostStrangers + peers_.size()) calls_.erase(std::ranges::find(calls_, kCaller, &Call::peer));
    greet(credentials_.answer(std::move(caller)), kCaller);
  }

  void greet(std::unique_ptr<Channel> channel, int peer) {
    channel->probe_after(kSilentSeconds);
    Call& call = calls_.emplace_back(Call{std::move(channel), peer});
    call.channel->send(std::as_bytes(std::span(&own_, 1)));
    call.channel->receive(std::as_writable_bytes(std::span(&call.heard, 1)));
  }

  bool is_over(Call& call, std::vector<pollfd>& wanted) {
    try {
      if (const pollfd events = call.channel->advance(); events.events != 0) {
        wanted.push_back(events);
        return false;
      }
    } catch (const Error& error) {
      if (call.peer == kCaller) {
        callers_ = fmt::format("a caller was turned away ({})", error.what());
      } else if (error.code() == Code::kPermissionDenied) {
        throw Error(error.code(), fmt::format("Cannot join {}: {}, {}", members_.name_of(call.peer), error.what(),
                                              members_.key_file));
      } else {
        peers_[call.peer].trouble = error.what();
      }
      return true;
    }
    const auto [size, rank] = call.heard;
    if (size != own_.size || (call.peer == kCaller ? rank <= own_.rank || rank >= size : rank != call.peer)) {
      throw failed_precondition("The workers disagree about their cluster: rank {} of {} has met rank {} of {}",
                                own_.rank, own_.size, rank, size);
    }
    peers_[rank].channel = std::move(call.channel);
    return true;
  }

  const Membership& members_;
  const Greeting own_;
  const Credentials credentials_;
  const std::vector<Descriptor> listeners_;
  std::vector<Peer> peers_;
  std::list<Call> calls_;
  std::string callers_ = "it has not called";
};

}  // namespace

std::string Membership::name_of(int peer) const { return fmt::format("rank {} at {}", peer, addresses[peer]); }

Mesh::Mesh(const Membership& members, const Cancellation& stop)
    : members_(members), stop_(stop), channels_(Joining(members).run(stop)) {}

void Mesh::wait(int awaited, absl::FunctionRef<bool()> is_done) {
  const auto deadline = Clock::now() + members_.patience;
  for (wanted_.clear();; pause(wanted_, stop_)) {
    for (int peer = 0; peer < members_.size(); ++peer) {
      if (peer == members_.rank) continue;
      try {
        if (const pollfd events = channels_[peer]->advance(); events.events != 0) wanted_.push_back(events);
      } catch (const Error& error) {
        throw Error(Code::kUnavailable, fmt::format("Lost {}: {}", members_.name_of(peer), error.what()));
      }
    }
    if (is_done()) return;
    if (Clock::now() > deadline) {
      throw deadline_exceeded("Waited {:g} s for {} in an all-reduce", members_.patience.count(),
                              members_.name_of(awaited));
    }
  }
}

}  // namespace tensormill::collectives
