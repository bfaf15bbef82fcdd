// Loads a model server on loopback with one request, over and over, and prints what it saw as JSON.
//
//   serving_load rest|grpc PORT PATH BODY_FILE CLIENTS SECONDS
//
// Each client has a connection and a thread, and sends its next request when it has the answer to the last, or a
// tenth of a second after a failure. SIGTERM ends the run early.
#include <absl/synchronization/mutex.h>
#include <arpa/inet.h>
#include <fmt/core.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <fstream>
#include <future>
#include <iterator>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

std::atomic<bool> is_told_to_stop;

struct Target {
  int port;
  std::string path;
  std::string body;
};

// Just enough HTTP for a server that always sends a Content-Length.
class RestClient {
 public:
  explicit RestClient(const Target& target)
      : request_(fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{}", target.path,
                             target.body.size(), target.body)) {
    const sockaddr_in address{AF_INET, htons(target.port), {htonl(INADDR_LOOPBACK)}};
    const int yes = 1;
    setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    setsockopt(socket_, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);  // BBR now and then paces a large body for 50 ms.
    if (connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      throw std::runtime_error("Cannot connect");
    }
  }
  ~RestClient() { close(socket_); }

  bool call() {
    for (std::string_view left = request_; !left.empty();) {
      left.remove_prefix(moved(send(socket_, left.data(), left.size(), MSG_NOSIGNAL)));
    }
    reply_.clear();
    while (reply_.find("\r\n\r\n") == reply_.npos) receive();
    constexpr std::string_view kLength = "Content-Length:";
    const size_t size =
        reply_.find("\r\n\r\n") + 4 + std::stoul(reply_.substr(reply_.find(kLength) + kLength.size(), 20));
    while (reply_.size() < size) receive();
    return reply_.starts_with("HTTP/1.1 200");
  }

 private:
  static size_t moved(ssize_t bytes) {
    if (bytes <= 0) throw std::runtime_error("The server closed a connection");
    return bytes;
  }

  void receive() {
    char bytes[16 << 10];
    reply_.append(bytes, moved(recv(socket_, bytes, sizeof bytes, 0)));
  }

  int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::string request_;
  std::string reply_;
};

class GrpcClient {
 public:
  explicit GrpcClient(const Target& target) : method_(target.path), body_(target.body), stub_(channel(target.port)) {}

  bool call() {
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    grpc::Status status;
    const auto reader = stub_.PrepareUnaryCall(&context, method_, grpc::ByteBuffer(&body_, 1), &queue_);
    reader->StartCall();
    reader->Finish(&reply, &status, this);
    void* tag = nullptr;
    bool is_done = false;
    return queue_.Next(&tag, &is_done) && is_done && status.ok();
  }

 private:
  static std::shared_ptr<grpc::Channel> channel(int port) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Or all the clients would share a connection.
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return grpc::CreateCustomChannel(fmt::format("ipv4:127.0.0.1:{}", port), grpc::InsecureChannelCredentials(),
                                     arguments);
  }

  std::string method_;
  grpc::Slice body_;
  grpc::GenericStub stub_;
  grpc::CompletionQueue queue_;
};

// In microseconds.
struct Tally {
  std::vector<double> successes;
  std::vector<double> failures;
};

double percentile(std::vector<double>& times, int percent) {
  std::ranges::sort(times);
  return times.empty() ? 0 : times[times.size() * percent / 100];
}

template <typename Client>
Tally run_client(const Target& target, Clock::time_point end) {
  Client client(target);
  Tally tally;
  for (auto start = Clock::now(); start < end && !is_told_to_stop; start = Clock::now()) {
    const bool has_succeeded = client.call();
    const std::chrono::duration<double, std::micro> time = Clock::now() - start;
    (has_succeeded ? tally.successes : tally.failures).push_back(time.count());
    if (!has_succeeded) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return tally;
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() != 6 || (arguments[0] != "rest" && arguments[0] != "grpc")) {
    throw std::runtime_error("Usage: serving_load rest|grpc PORT PATH BODY_FILE CLIENTS SECONDS");
  }
  std::ifstream file(arguments[3], std::ios::binary);
  if (!file) throw std::runtime_error("Cannot read " + arguments[3]);
  const Target target{std::stoi(arguments[1]), arguments[2], {std::istreambuf_iterator(file), {}}};
  const auto start = Clock::now();
  const auto end = start + std::chrono::milliseconds(static_cast<int64_t>(1000 * std::stod(arguments[5])));
  const auto client = arguments[0] == "rest" ? run_client<RestClient> : run_client<GrpcClient>;
  std::vector<std::future<Tally>> clients(std::stoul(arguments[4]));
  for (auto& future : clients) future = std::async(std::launch::async, client, std::cref(target), end);

  Tally all;
  for (auto& future : clients) {
    const Tally tally = future.get();
    std::ranges::copy(tally.successes, std::back_inserter(all.successes));
    std::ranges::copy(tally.failures, std::back_inserter(all.failures));
  }
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  if (all.successes.empty()) throw std::runtime_error(fmt::format("All {} requests failed", all.failures.size()));
  fmt::print(R"({{"requests": {}, "failures": {}, "seconds": {}, "p50": {}, "p99": {}, )"
             R"("failure_p50": {}, "failure_p99": {}}})"
             "\n",
             all.successes.size(), all.failures.size(), seconds, percentile(all.successes, 50),
             percentile(all.successes, 99), percentile(all.failures, 50), percentile(all.failures, 99));
}

}  // namespace

int main(int count, char** arguments) {
  std::signal(SIGTERM, [](int) { is_told_to_stop = true; });
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // It slows each of gRPC's locks.
  try {
    run({arguments + 1, arguments + count});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
