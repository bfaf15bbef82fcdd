#include "collectives/algorithms.h"

#include <gloo/allgatherv.h>
#include <gloo/allreduce.h>
#include <gloo/broadcast.h>
#include <gloo/transport/buffer.h>
#include <gloo/transport/context.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

namespace tensormill::collectives {
namespace {

namespace transport = gloo::transport;

[[noreturn]] void unused() {
  throw internal_error("Gloo asked for a kind of transfer that its collectives do not use");
}

// The collective that is running. Each message begins with a digest of it, so that no worker can take another's
// bytes for those of a different tensor.
struct Topic {
  std::string text;
  uint64_t digest = 0;
};

// All workers run the same algorithm, so two of them send and receive in one order, and Gloo's slots are not needed.
class Buffer final : public transport::UnboundBuffer {
 public:
  Buffer(Mesh& mesh, const Topic& topic, void* data, size_t bytes)
      : UnboundBuffer(data, bytes), mesh_(mesh), topic_(topic) {}

  void send(int peer, uint64_t /*slot*/, size_t offset, size_t bytes) override {
    Channel& channel = mesh_.channel(peer);
    channel.send(std::as_bytes(std::span(&topic_.digest, 1)));
    sends_.push_back({.peer = peer, .end = channel.send(part(offset, bytes))});
  }

  void recv(int peer, uint64_t /*slot*/, size_t offset, size_t bytes) override {
    Channel& channel = mesh_.channel(peer);
    Message& message = receives_.emplace_back(Message{.peer = peer});
    message.start = channel.receive(std::as_writable_bytes(std::span(&message.digest, 1)));
    message.end = channel.receive(part(offset, bytes));
  }

  bool waitSend(int* /*peer*/, std::chrono::milliseconds /*timeout*/) override {
    const Message& message = sends_.front();
    mesh_.wait(message.peer, [&] { return mesh_.channel(message.peer).has_sent(message.end); });
    sends_.pop_front();
    return true;
  }

  bool waitRecv(int* /*peer*/, std::chrono::milliseconds /*timeout*/) override {
    const Message& message = receives_.front();
    const Channel& channel = mesh_.channel(message.peer);
    mesh_.wait(message.peer, [&] {
      if (channel.has_received(message.start) && message.digest != topic_.digest) {
        throw failed_precondition(
            "The workers are out of step: this one runs {}, but {} runs something else. All must run the same "
            "collectives on the same shapes",
            topic_.text, mesh_.members().name_of(message.peer));
      }
      return channel.has_received(message.end);
    });
    receives_.pop_front();
    return true;
  }

  void recv(std::vector<int> /*peers*/, uint64_t /*slot*/, size_t /*offset*/, size_t /*bytes*/) override { unused(); }
  void abortWaitRecv() override { unused(); }
  void abortWaitSend() override { unused(); }

 private:
  struct Message {
    int peer = 0;
    uint64_t digest = 0;
    uint64_t start = 0;  // Tickets.
    uint64_t end = 0;
  };

  std::span<std::byte> part(size_t offset, size_t bytes) const {
    if (bytes == 0) return {};
    return std::span(static_cast<std::byte*>(ptr), size).subspan(offset, std::min(bytes, size - offset));
  }

  Mesh& mesh_;
  const Topic& topic_;
  std::deque<Message> sends_;
  std::deque<Message> receives_;
};

// The algorithms only check that there is one for each peer.
class Pair final : public transport::Pair {
  using Bound = std::unique_ptr<transport::Buffer>;

 public:
  const transport::Address& address() const override { unused(); }
  void connect(const std::vector<char>& /*address*/) override { unused(); }
  void close() override {}
  void setSync(bool /*enable*/, bool /*polls*/) override { unused(); }
  Bound createSendBuffer(int /*slot*/, void* /*data*/, size_t /*bytes*/) override { unused(); }
  Bound createRecvBuffer(int /*slot*/, void* /*data*/, size_t /*bytes*/) override { unused(); }
  void send(transport::UnboundBuffer* /*from*/, uint64_t /*tag*/, size_t /*offset*/, size_t /*bytes*/) override {
    unused();
  }
  void recv(transport::UnboundBuffer* /*to*/, uint64_t /*tag*/, size_t /*offset*/, size_t /*bytes*/) override {
    unused();
  }
};

class Transport final : public transport::Context {
 public:
  Transport(Mesh& mesh, const Topic& topic)
      : Context(mesh.members().rank, mesh.members().size()), mesh_(mesh), topic_(topic) {
    pairs_.resize(size);
    for (std::unique_ptr<transport::Pair>& pair : pairs_) pair = std::make_unique<Pair>();
  }

  std::unique_ptr<transport::Pair>& createPair(int peer) override { return pairs_[peer]; }

  std::unique_ptr<transport::UnboundBuffer> createUnboundBuffer(void* data, size_t bytes) override {
    return std::make_unique<Buffer>(mesh_, topic_, data, bytes);
  }

 private:
  Mesh& mesh_;
  const Topic& topic_;
};

template <typename T>
void sum(const std::shared_ptr<gloo::Context>& context, const Tensor& tensor) {
  gloo::AllreduceOptions options(context);
  options.setOutput(tensor.data<T>(), tensor.size());
  options.setReduceFunction([](void* total, const void* left, const void* right, size_t count) {
    const T* const first = static_cast<const T*>(left);
    std::transform(first, first + count, static_cast<const T*>(right), static_cast<T*>(total), std::plus<>());
  });
  gloo::allreduce(options);
}

void gather_bytes(const std::shared_ptr<gloo::Context>& context, const Tensor& part, const Tensor& whole,
                  std::vector<size_t> sizes) {
  gloo::AllgathervOptions options(context);
  options.setInput(part.data<char>(), part.bytes());
  options.setOutput(whole.data<char>(), std::move(sizes));
  gloo::allgatherv(options);
}

std::string describe(const Collective& collective) {
  Dims dims = collective.tensor.dims();
  if (collective.kind == Collective::Kind::kGather) dims.front() = kUnknown;
  const bool has_root = collective.kind == Collective::Kind::kBroadcast;
  return fmt::format("'{}' on {} {}{}", collective.name, to_string(collective.tensor.dtype()), to_string(Shape(dims)),
                     has_root ? fmt::format(" from rank {}", collective.root) : "");
}

}  // namespace

class Algorithms::Context final : public gloo::Context {
 public:
  explicit Context(Mesh& mesh) : gloo::Context(mesh.members().rank, mesh.members().size()) {
    transportContext_ = std::make_shared<Transport>(mesh, topic);
  }

  Topic topic;
};

Algorithms::Algorithms(Mesh& mesh) : context_(std::make_shared<Context>(mesh)) {}

Tensor Algorithms::run(const Collective& collective) {
  Topic& topic = context_->topic;
  topic.text = describe(collective);
  topic.digest = std::hash<std::string>()(topic.text);

  const Tensor& tensor = collective.tensor;
  if (collective.kind == Collective::Kind::kGather) return gather(tensor);
  if (tensor.size() == 0) return tensor;
  if (collective.kind == Collective::Kind::kBroadcast) {
    gloo::BroadcastOptions options(context_);
    options.setRoot(collective.root);
    options.setOutput(tensor.data<char>(), tensor.bytes());
    gloo::broadcast(options);
    return tensor;
  }
  switch (tensor.dtype()) {  // Integers wrap.
    case DType::kFloat32: sum<float>(context_, tensor); break;
    case DType::kFloat64: sum<double>(context_, tensor); break;
    case DType::kInt32: sum<uint32_t>(context_, tensor); break;
    case DType::kInt64: sum<uint64_t>(context_, tensor); break;
    default: throw invalid_argument("Cannot sum {} over workers", to_string(tensor.dtype()));
  }
  return tensor;
}

Tensor Algorithms::gather(const Tensor& part) {
  const Tensor counts(DType::kInt64, {context_->size});
  gather_bytes(context_, Tensor::scalar(part.dims().front()), counts,
               std::vector<size_t>(context_->size, sizeof(int64_t)));
  const std::span<const int64_t> rows = counts.elements<const int64_t>();

  Dims dims = part.dims();
  dims.front() = std::reduce(rows.begin(), rows.end());
  Tensor whole(part.dtype(), dims);
  if (whole.size() == 0) return whole;
  std::vector<size_t> sizes(rows.begin(), rows.end());
  for (size_t& size : sizes) size *= whole.bytes() / dims.front();
  gather_bytes(context_, part, whole, std::move(sizes));
  return whole;
}

}  // namespace tensormill::collectives
