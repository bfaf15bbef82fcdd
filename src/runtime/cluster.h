// What a session needs of its target. libtensormill_distributed.so implements these. Any thread may call them.
//
// A process of a cluster is a "task" to TensorFlow, and is named by a DeviceName that has no type and no index.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/environment.h"
#include "runtime/rendezvous.h"
#include "runtime/server.h"

namespace tensormill {

// The cluster as one session sees it, from a server in the session's own process.
class Cluster {
 public:
  virtual ~Cluster() = default;

  virtual std::shared_ptr<Site> site() const = 0;

  // Those that the session's filters allow, with its own first.
  virtual const std::vector<DeviceName>& tasks() const = 0;

  // Waits for another task to be up, unless the session has met it already, and gives its devices.
  virtual std::vector<DeviceInfo> meet(const DeviceName& task, StepWatch& watch) = 0;

  // The same, for a task that it has met.
  virtual std::vector<DeviceInfo> describe(const DeviceName& task) const = 0;

  // Stand-ins for those devices, on which nothing can run. Null until the task is met.
  virtual const Devices* devices_of(const DeviceName& task) const = 0;

  // What the cluster remembers of a plan that has shares. The plan keeps it.
  virtual Handle enrol(const Plan& plan) = 0;

  // Starts the plan's shares. The handles that they make stay valid elsewhere until the result is destroyed, and so
  // do those of the runs that start meanwhile.
  virtual std::shared_ptr<Rendezvous> start(const Plan& plan, StepWatch& watch) = 0;

  // Throws if the server has ended the session, by stopping or by a reset.
  virtual void check() const = 0;

  std::atomic<bool> is_over;  // By that, or by close().
};

// A session that a server in another process runs.
class RemoteSession {
 public:
  virtual ~RemoteSession() = default;

  virtual std::vector<Tensor> run(const Signature& signature, std::span<const Tensor> feeds, const RunOptions& options,
                                  const std::atomic<bool>& is_closed) = 0;
  virtual std::vector<DeviceInfo> devices(const RunOptions& options, const std::atomic<bool>& is_closed) = 0;
};

class ClusterLibrary {
 public:
  // Loads it on first use.
  static ClusterLibrary& get();

  virtual std::unique_ptr<Server> start_server(const ServerOptions& options) = 0;

  // Null unless the target is a server of this process. The options gain that server's defaults.
  virtual std::shared_ptr<Cluster> join(SessionOptions& options) = 0;

  virtual std::unique_ptr<RemoteSession> connect(std::shared_ptr<Graph> graph, const SessionOptions& options) = 0;
  virtual void reset(const SessionOptions& session, const std::vector<std::string>& containers,
                     const RunOptions& options) = 0;
  virtual std::string key_file() = 0;

 protected:
  ~ClusterLibrary() = default;
};

}  // namespace tensormill

// The library's one export.
extern "C" tensormill::ClusterLibrary* tensormill_cluster_library();
