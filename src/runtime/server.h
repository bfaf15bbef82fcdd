// Servers, each of which is one task of a cluster. docs/clusters.md describes them. Any thread may call anything here.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/session.h"

namespace tensormill {

struct ServerOptions {
  std::map<std::string, std::map<int, std::string>> cluster;  // "host:port", by job and task.
  std::string job;
  int task = 0;
  SessionOptions defaults;  // They choose its devices, and fill in what its sessions leave unset.
};

// Keeps the variables and shared queues of its task from one session to the next.
class Server {
 public:
  // It listens on its own address alone. Port 0 stands for any that is free.
  static std::unique_ptr<Server> start(const ServerOptions& options);

  virtual ~Server() = default;  // Stops it.

  virtual std::string target() const = 0;  // "grpc://host:port"

  // Ends its sessions and its part in others', and frees its port.
  virtual void stop() = 0;
};

// On each task that the session's filters allow: ends the sessions, and forgets the variables and shared objects of
// these containers, or of the default one if there are none.
void reset_containers(const SessionOptions& session, const std::vector<std::string>& containers,
                      const RunOptions& options = {});

// The path of the key by which this process's tasks know each other, made if need be. Empty if they run without one.
std::string cluster_key_file();

}  // namespace tensormill
