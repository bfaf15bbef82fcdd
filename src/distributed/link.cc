// On the stream a parcel is one message with the number of its parts, a dtype and a size for each, and its head; and
// then the parts, in chunks small enough to overlap sending, encrypting and copying.
#include "distributed/link.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/version.h"
#include "distributed/key_file.h"
#include "tensormill/distributed/tasks.pb.h"

namespace tensormill::distributed {
namespace {

constexpr size_t kChunkBytes = 1 << 20;

Error hung_up() { return {Code::kUnavailable, "it has stopped, or has sent no heartbeat for too long"}; }

bool write_parcel(Stream& stream, const std::shared_ptr<const Parcel>& parcel) {
  std::vector<uint64_t> numbers{parcel->bulk.size()};
  for (const Tensor& part : parcel->bulk) numbers.insert(numbers.end(), {uint64_t(part.dtype()), part.bytes()});
  std::string first(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(uint64_t));
  if (!stream.write_message(std::move(first.append(parcel->head)))) return false;
  for (const Tensor& part : parcel->bulk) {
    const std::string_view bytes(part.data<const char>(), part.bytes());
    for (size_t offset = 0; offset < bytes.size(); offset += kChunkBytes) {
      if (!stream.write(bytes.substr(offset, kChunkBytes), parcel)) return false;
    }
  }
  return true;
}

uint64_t take_number(std::string_view& bytes) {
  uint64_t number = 0;
  if (bytes.size() < sizeof(number)) throw data_loss("A peer has sent a parcel that is cut short");
  std::memcpy(&number, bytes.data(), sizeof(number));
  bytes.remove_prefix(sizeof(number));
  return number;
}

Parcel read_parcel(Stream& stream) {
  const std::optional<std::string> first = stream.read_message();
  if (!first) throw hung_up();
  std::string_view rest = *first;
  Parcel parcel;
  for (uint64_t parts = take_number(rest); parts > 0; --parts) {
    const auto dtype = static_cast<int32_t>(take_number(rest));
    const Tensor& part = parcel.bulk.emplace_back(room_for(dtype, take_number(rest)));
    for (size_t offset = 0; offset < part.bytes();) {
      const bool has_read = stream.read([&](std::string_view piece) {
        if (piece.size() > part.bytes() - offset) throw data_loss("A peer has sent more than it announced");
        offset += piece.copy(part.data<char>() + offset, piece.size());
      });
      if (!has_read) throw hung_up();
    }
  }
  parcel.head = rest;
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

bool can_have_line(const wire::Hello& a, const wire::Hello& b) {
  if (a.locality().empty() || b.locality().empty()) return false;
  if (a.network() == "tcp" || b.network() == "tcp") return a.network() == b.network();
  return a.locality() == b.locality() || (a.network() == "rdma" && b.network() == "rdma");
}

}  // namespace

void Link::run(Stream& stream, const Identity& self, const UcxContext* ucx, const Deliver& deliver) {
  std::thread writer;
  try {
    greet(stream, self, ucx, deliver);
    if (!sends_on_line_) writer = std::thread([&] { write_parcels(stream); });
    while (true) deliver(shared_from_this(), read_parcel(stream));
  } catch (...) {
    sever(current_error());
  }
  if (writer.joinable()) writer.join();
  std::unique_lock lock(mutex_);
  stream_ = nullptr;
  queue_.clear();
  const std::unique_ptr<UcxLine> doomed = std::move(line_);  // Its thread may be waiting for the lock.
  lock.unlock();
}

// Two rounds: who they are, and then where their ends of the line are.
void Link::greet(Stream& stream, const Identity& self, const UcxContext* ucx, const Deliver& deliver) {
  {
    const std::lock_guard lock(mutex_);
    if (is_broken_) throw reason_;
    stream_ = &stream;
  }
  wire::Hello own = hello_of(self, ucx);
  if (is_dialed_) own.set_token(random_secret(UcxLine::kTokenBytes));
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

  std::unique_ptr<UcxLine> line;
  bool is_connected = false;
  if (can_have_line(own, other)) {
    const UcxLine::Owner owner{[this, &deliver](Parcel parcel) { deliver(shared_from_this(), std::move(parcel)); },
                               [this](const Error& error) { sever(error); }};
    line = std::make_unique<UcxLine>(*ucx, is_dialed_ ? own.token() : other.token(), owner);
    own.set_ucx_address(line->address());
    stream.write_message(own.SerializeAsString());
    const std::string address = read_hello(stream).ucx_address();
    is_connected = !address.empty() && line->connect(address);
  }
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
