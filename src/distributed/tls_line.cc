// On the line a parcel is the size of its outline, the outline, and then its parts.
#include "distributed/tls_line.h"

#include <openssl/crypto.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <deque>
#include <thread>

#include "distributed/doorway.h"
#include "distributed/key_file.h"

namespace tensormill::distributed {
namespace {

constexpr int kPollPeriodMs = 20;
constexpr size_t kPieceBytes = 256 << 10;  // So much is read before the senders get a turn.
constexpr uint64_t kLargestOutline = uint64_t{1} << 31;

class TlsLine final : public Line {
 public:
  TlsLine(std::unique_ptr<collectives::Channel> channel, Owner owner)
      : channel_(std::move(channel)), owner_(std::move(owner)), thread_([this] { serve(); }) {}

  ~TlsLine() override {
    is_stopping_ = true;
    eventfd_write(bell_.get(), 1);
    thread_.join();
  }
  TlsLine(const TlsLine&) = delete;
  TlsLine& operator=(const TlsLine&) = delete;

  void send(std::shared_ptr<const Parcel> parcel) override {
    std::string outline = outline_of(*parcel);
    const std::lock_guard lock(mutex_);
    if (failure_) return;
    Outgoing& outgoing = outgoing_.emplace_back(Outgoing{std::move(parcel), outline.size(), std::move(outline)});
    channel_->send(std::as_bytes(std::span(&outgoing.size, 1)));
    outgoing.ticket = channel_->send(std::as_bytes(std::span(outgoing.outline)));
    for (const Tensor& part : outgoing.parcel->bulk)
      outgoing.ticket = channel_->send({part.data<const std::byte>(), part.bytes()});
    if (outgoing_.size() > 1) return;  // The line's thread is at work on those.
    try {
      channel_->advance_sending();
      release_sent();
    } catch (...) {
      failure_ = current_error();
    }
    if (!outgoing_.empty()) eventfd_write(bell_.get(), 1);
  }

 private:
  struct Outgoing {
    std::shared_ptr<const Parcel> parcel;
    uint64_t size;
    std::string outline;
    uint64_t ticket = 0;
  };

  void release_sent() {
    while (!outgoing_.empty() && channel_->has_sent(outgoing_.front().ticket)) outgoing_.pop_front();
  }

  void serve() try {
    while (true) {
      uint64_t size = 0;
      read(&size, sizeof(size));
      if (size > kLargestOutline) throw data_loss("A peer has announced a parcel that cannot exist");
      std::string outline(size, '\0');
      read(outline.data(), size);
      Parcel parcel = room_for(outline);
      for (const Tensor& part : parcel.bulk) read(part.data(), part.bytes());
      owner_.deliver(std::move(parcel));
    }
  } catch (...) {
    {
      const std::lock_guard lock(mutex_);
      failure_ = current_error();
    }
    if (!is_stopping_) owner_.fail(current_error());
  }

  // Meanwhile it sends what send() has left.
  void read(void* into, size_t bytes) {
    for (std::span rest(static_cast<std::byte*>(into), bytes); !rest.empty();) {
      const std::span piece = rest.first(std::min(rest.size(), kPieceBytes));
      rest = rest.subspan(piece.size());
      std::unique_lock lock(mutex_);
      for (const uint64_t ticket = channel_->receive(piece); true; lock.lock()) {
        if (is_stopping_) throw cancelled("The line is closed");
        if (failure_) throw *failure_;
        std::array wanted{channel_->advance(), pollfd{bell_.get(), POLLIN, 0}};
        release_sent();
        if (channel_->has_received(ticket)) break;
        lock.unlock();
        const auto bedtime = std::chrono::steady_clock::now() + kSpin;
        while (poll(wanted.data(), wanted.size(), std::chrono::steady_clock::now() < bedtime ? 0 : -1) == 0)
          std::this_thread::yield();
        if (eventfd_t rings = 0; wanted[1].revents != 0) eventfd_read(bell_.get(), &rings);
      }
    }
  }

  std::mutex mutex_;
  std::unique_ptr<collectives::Channel> channel_;
  std::deque<Outgoing> outgoing_;
  std::optional<Error> failure_;

  Owner owner_;
  const Descriptor bell_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<bool> is_stopping_;
  std::thread thread_;
};

}  // namespace

TlsContext::Ticket::Ticket(TlsContext& context)
    : context_(context), text_(Doorway::kTicketMark + random_secret(Doorway::kTicketBytes - 1)) {
  const std::lock_guard lock(context_.mutex_);
  context_.sockets_.try_emplace(text_);
}

TlsContext::Ticket::~Ticket() {
  const std::lock_guard lock(context_.mutex_);
  context_.sockets_.erase(text_);
}

std::unique_ptr<collectives::Channel> TlsContext::Ticket::await_call(Poll poll) {
  for (;; poll()) {
    std::unique_lock lock(context_.mutex_);
    const auto has_come = [&] { return context_.sockets_.at(text_).has_value(); };
    if (context_.called_.wait_for(lock, std::chrono::milliseconds(kPollPeriodMs), has_come))
      return context_.credentials_.answer(std::move(context_.sockets_.extract(text_).mapped()).value());
  }
}

void TlsContext::admit(Descriptor socket, const std::string& ticket) {
  const std::lock_guard lock(mutex_);
  const auto entry = sockets_.find(ticket);
  if (entry == sockets_.end() || entry->second) return;
  entry->second = std::move(socket);
  called_.notify_all();
}

std::unique_ptr<Line> open_tls_line(std::unique_ptr<collectives::Channel> channel, const std::string& token,
                                    Line::Owner owner, Poll poll) {
  std::string shown(token.size(), '\0');
  const uint64_t sending = channel->send(std::as_bytes(std::span(token)));
  const uint64_t receiving = channel->receive(std::as_writable_bytes(std::span(shown)));
  for (;; poll()) {
    pollfd wanted = channel->advance();
    if (channel->has_sent(sending) && channel->has_received(receiving)) break;
    ::poll(&wanted, 1, kPollPeriodMs);
  }
  if (CRYPTO_memcmp(shown.data(), token.data(), token.size()) != 0)
    throw Error(Code::kPermissionDenied, "it does not have the secret of this link");
  return std::make_unique<TlsLine>(std::move(channel), std::move(owner));
}

}  // namespace tensormill::distributed
