// On the stream a parcel is one message with its outline, and then its parts, in chunks small enough to overlap
// sending, encrypting and copying.
#include "distributed/link.h"

#include <algorithm>
#include <optional>
#include <thread>

#include "base/version.h"
#include "distributed/key_file.h"
#include "tensormill/distributed/tasks.pb.h"

namespace tensormill::distributed {
namespace {

constexpr size_t kChunkBytes = 1 << 20;

Error hung_up() { return {Code::kUnavailable, "it has stopped, or has sent no heartbeat for too long"}; }

bool write_parcel(Stream& stream, const std::shared_ptr<const Parcel>& parcel) {
  if (!stream.write_message(outline_of(*parcel))) return false;
  for (const Tensor& part : parcel->bulk) {
    const std::string_view bytes(part.data<const char>(), part.bytes());
    for (size_t offset = 0; offset < bytes.size(); offset += kChunkBytes) {
      if (!stream.write(bytes.substr(offset, kChunkBytes), parcel)) return false;
    }
  }
  return true;
}

Parcel read_parcel(Stream& stream) {
  const std::optional<std::string> first = stream.read_message();
  if (!first) throw hung_up();
  Parcel parcel = room_for(*first);
  for (const Tensor& part : parcel.bulk) {
    for (size_t offset = 0; offset < part.bytes();) {
      const bool has_read = stream.read([&](std::string_view piece) {
        if (piece.size() > part.bytes() - offset) throw data_loss("A peer has sent more than it announced");
        offset += piece.copy(part.data<char>() + offset, piece.size());
      });
      if (!has_read) throw hung_up();
    }
  }
  return parcel;
}

wire::Hello hello_of(const Identity& self, const UcxContext* ucx) {
  wire::Hello hello;
  hello.set_version(kVersion);
  hello.set_task(self.task);
  for (const DeviceInfo& device : self.devices) {
    wire::Hello::Device& entry = *hello.add_devices();
    entry.set_name(to_string(device.name));
    entry.set_memory_bytes(device.memory_bytes);
  }
  if (ucx != nullptr) {
    hello.set_locality(UcxContext::locality());
    hello.set_network(ucx->network());
  }
  return hello;
}

wire::Hello read_hello(Stream& stream) {
  wire::Hello hello;
  const std::optional<std::string> bytes = stream.read_message();
  if (!bytes || !hello.ParseFromString(*bytes))
    throw Error(Code::kUnavailable, "it did not answer as a Tensormill task");
  return hello;
}

bool can_use_ucx(const wire::Hello& a, const wire::Hello& b) {
  if (a.locality().empty() || b.locality().empty()) return false;
  if (a.network() == "tcp" || b.network() == "tcp") return a.network() == b.network();
  return a.locality() == b.locality() || (a.network() == "rdma" && b.network() == "rdma");
}

}  // namespace

void Link::run(Stream& stream, const Identity& self, const Means& means, const Deliver& deliver) {
  std::thread writer;
  try {
    greet(stream, self, means, deliver);
    if (!sends_on_line_) writer = std::thread([&] { write_parcels(stream); });
    while (true) deliver(shared_from_this(), read_parcel(stream));
  } catch (...) {
    sever(current_error());
  }
  if (writer.joinable()) writer.join();
  std::unique_lock lock(mutex_);
  stream_ = nullptr;
  queue_.clear();
  const std::unique_ptr<Line> doomed = std::move(line_);  // Its thread may be waiting for the lock.
  lock.unlock();
}

// First they say who they are, and then they set up the best line that both can have.
void Link::greet(Stream& stream, const Identity& self, const Means& means, const Deliver& deliver) {
  {
    const std::lock_guard lock(mutex_);
    if (is_broken_) throw reason_;
    stream_ = &stream;
  }
  wire::Hello own = hello_of(self, means.ucx.get());
  std::optional<TlsContext::Ticket> ticket;
  if (means.tls) own.set_tls_ticket(ticket.emplace(*means.tls).text());
  if (is_dialed_) own.set_token(random_secret(Line::kTokenBytes));
  stream.write_message(own.SerializeAsString());
  const wire::Hello other = read_hello(stream);
  if (other.version() != kVersion) {
    throw failed_precondition("it runs Tensormill {}, and this process runs {}", other.version(), kVersion);
  }
  if (is_dialed_ && other.task() != peer_.task) {
    throw failed_precondition("{} is at its address, so the tasks were given different clusters", other.task());
  }
  Identity peer{other.task()};
  for (const auto& device : other.devices())
    peer.devices.push_back({DeviceName::parse(device.name()), device.memory_bytes()});
  {
    const std::lock_guard lock(mutex_);
    peer_ = std::move(peer);
  }

  const std::string& token = is_dialed_ ? own.token() : other.token();
  const Line::Owner owner{[this, &deliver](Parcel parcel) { deliver(shared_from_this(), std::move(parcel)); },
                          [this](const Error& error) { sever(error); }};
  std::unique_ptr<Line> line;
  bool is_connected = false;
  if (can_use_ucx(own, other)) {
    const bool is_neighbour = own.locality() == other.locality() && own.network() != "tcp";
    auto ucx = std::make_unique<UcxLine>(*means.ucx, token, is_neighbour, owner);
    own.set_ucx_address(ucx->address());
    stream.write_message(own.SerializeAsString());
    const std::string address = read_hello(stream).ucx_address();
    is_connected = !address.empty() && ucx->connect(address);
    line = std::move(ucx);
  } else if (ticket && !other.tls_ticket().empty()) {
    const auto poll = [&, limit = std::chrono::steady_clock::now() + means.patience] {
      if (is_broken_ || std::chrono::steady_clock::now() > limit) throw hung_up();
    };
    auto channel = is_dialed_ ? means.tls->dial(address_, other.tls_ticket()) : ticket->await_call(poll);
    // A firewall may forget an idle connection, while the heartbeats go on passing on theirs.
    const auto patience = static_cast<int>(means.patience.count());
    channel->probe_after(1 + patience / 4000);
    channel->give_up_after(patience);
    line = open_tls_line(std::move(channel), token, owner, poll);
    is_connected = true;
  }
  ticket.reset();
  const std::lock_guard lock(mutex_);
  line_ = std::move(line);
  sends_on_line_ = is_connected;
  // The peer may have been quicker, and have had an answer already.
  for (; is_connected && !queue_.empty(); queue_.pop_front()) line_->send(std::move(queue_.front()));
  was_open_ = true;
  changed_.notify_all();
}

void Link::write_parcels(Stream& stream) {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_broken_ || !queue_.empty(); });
    if (is_broken_) return;
    const std::shared_ptr<const Parcel> parcel = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    if (!write_parcel(stream, parcel)) sever(hung_up());
  }
}

void Link::await_greeting(Poll poll) {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, std::chrono::milliseconds(20), [&] { return was_open_ || is_broken_; });
    }
    if (was_open_) return;
    if (is_broken_) throw failure();
    poll();
  }
}

void Link::send(std::shared_ptr<const Parcel> parcel) {
  std::unique_lock lock(mutex_);
  if (is_broken_) return;
  if (sends_on_line_) return line_->send(std::move(parcel));
  queue_.push_back(std::move(parcel));
  lock.unlock();
  changed_.notify_all();
}

void Link::sever(const Error& reason) {
  const std::lock_guard lock(mutex_);
  if (is_broken_) return;
  reason_ = reason;
  is_broken_ = true;
  if (stream_ != nullptr) stream_->cancel();
  changed_.notify_all();
}

Error Link::failure() const {
  const std::lock_guard lock(mutex_);
  return {reason_.code(), fmt::format("{} {}: {}", was_open_ ? "Lost" : "Cannot use", peer_.task, reason_.what())};
}

}  // namespace tensormill::distributed
