// One task of a cluster: its port, its devices and variables, and the sessions that start from it.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/address.h"
#include "distributed/settings.h"
#include "runtime/cluster.h"

namespace tensormill::distributed {

class ClusterSession;
class Dispatcher;
class Doorway;
class MasterService;
class Switchboard;
class Worker;
struct Letter;

// Any thread may call it.
class TaskServer {
 public:
  TaskServer(const ServerOptions& options, const Settings& settings);
  ~TaskServer();
  TaskServer(const TaskServer&) = delete;
  TaskServer& operator=(const TaskServer&) = delete;

  const std::string& target() const { return target_; }
  bool is_at(const Address& address) const;

  // The options gain the server's defaults.
  std::shared_ptr<Cluster> join(SessionOptions& options);

  void reset(const SessionOptions& session, const std::vector<std::string>& containers, const RunOptions& options);
  void stop();

 private:
  std::vector<DeviceName> tasks_allowed_by(const std::vector<std::string>& filters) const;
  void handle(Letter request);
  void reset_here(const std::vector<std::string>& containers);
  void end_sessions(const Error& reason);

  SessionOptions defaults_;
  std::vector<DeviceName> tasks_;  // Its own first.
  Address named_;                  // As the cluster has it.
  Address bound_;
  std::string target_;
  std::shared_ptr<Site> site_;
  std::shared_ptr<Switchboard> switchboard_;
  std::unique_ptr<Worker> worker_;
  std::unique_ptr<MasterService> master_;
  std::unique_ptr<Dispatcher> dispatcher_;
  std::unique_ptr<Doorway> doorway_;

  std::once_flag stop_once_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<ClusterSession>> sessions_;
  std::atomic<bool> is_stopped_;
};

}  // namespace tensormill::distributed
