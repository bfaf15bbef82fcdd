// The library's entrance. It knows this process's servers, so that a session on one of them needs no RPC.
#include <absl/synchronization/mutex.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "distributed/key_file.h"
#include "distributed/master_client.h"
#include "distributed/task_server.h"

namespace tensormill::distributed {
namespace {

class RunningServer final : public Server {
 public:
  explicit RunningServer(std::shared_ptr<TaskServer> server) : server_(std::move(server)) {}
  ~RunningServer() override {
    // Its threads are not in a forked child, which must leave it as it is.
    getpid() == process_ ? server_->stop() : void(new std::shared_ptr(server_));
  }
  RunningServer(const RunningServer&) = delete;
  RunningServer& operator=(const RunningServer&) = delete;

  std::string target() const override { return server_->target(); }
  void stop() override {
    if (getpid() == process_) server_->stop();
  }

 private:
  std::shared_ptr<TaskServer> server_;
  pid_t process_ = getpid();
};

class Library final : public ClusterLibrary {
 public:
  // Debian's Abseil would search a graph for deadlocks each time that gRPC takes a lock.
  Library() { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }

  std::unique_ptr<Server> start_server(const ServerOptions& options) override {
    claim();
    const Settings settings = Settings::from_environment();
    const std::lock_guard lock(mutex_);  // A client's first call may come before the server is listed.
    const auto server = std::make_shared<TaskServer>(options, settings);
    std::erase_if(servers_, [](const auto& other) { return other.expired(); });
    servers_.push_back(server);
    return std::make_unique<RunningServer>(server);
  }

  std::shared_ptr<Cluster> join(SessionOptions& options) override {
    const std::shared_ptr<TaskServer> server = server_at(options.target);
    return server ? server->join(options) : nullptr;
  }

  std::unique_ptr<RemoteSession> connect(std::shared_ptr<Graph> graph, const SessionOptions& options) override {
    return remote_session(std::move(graph), options, Settings::from_environment());
  }

  void reset(const SessionOptions& session, const std::vector<std::string>& containers,
             const RunOptions& options) override {
    if (const std::shared_ptr<TaskServer> server = server_at(session.target)) {
      return server->reset(session, containers, options);
    }
    reset_remotely(session, containers, options, Settings::from_environment());
  }

  std::string key_file() override {
    std::string path = Settings::from_environment().key_file;
    read_key_file(path);
    return path;
  }

 private:
  void claim() {
    pid_t first = 0;
    if (process_.compare_exchange_strong(first, getpid()) || first == getpid()) return;
    throw failed_precondition(
        "gRPC cannot be used after a fork from a process that had used it. Start the children first, or with "
        "multiprocessing's 'spawn' method");
  }

  std::shared_ptr<TaskServer> server_at(const std::string& target) {
    if (!target.starts_with("grpc://"))
      throw not_found("A session's target is empty or grpc://host:port, not '{}'", target);
    claim();
    const Address address = Address::parse(target);
    const std::lock_guard lock(mutex_);
    for (const std::weak_ptr<TaskServer>& each : servers_) {
      if (auto server = each.lock(); server && server->is_at(address)) return server;
    }
    return nullptr;
  }

  std::atomic<pid_t> process_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<TaskServer>> servers_;
};

}  // namespace
}  // namespace tensormill::distributed

tensormill::ClusterLibrary* tensormill_cluster_library() {
  static auto* const library = new tensormill::distributed::Library;
  return library;
}
