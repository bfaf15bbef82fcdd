// TensorFlow's MasterService, for clients in other processes. Each of their sessions is an ordinary Session here.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "distributed/rpc.h"

namespace tensormill::distributed {

inline std::string master_method(const char* name) { return std::string("/tensorflow.MasterService/") + name; }

// Tensormill's own: the client sends a session's handle, and that session is closed when the call ends.
inline constexpr const char* kHoldMethod = "/tensormill.Task/Hold";

class TaskServer;

class MasterService {
 public:
  explicit MasterService(TaskServer& server) : server_(server) {}

  // They may run on any threads, and must not outlast it.
  Dispatcher::Handlers handlers();

 private:
  class Client;

  std::string create_session(const std::string& request, Stream& stream);
  std::string extend_session(const std::string& request, Stream& stream);
  std::string run_step(const std::string& request, Stream& stream);
  std::string close_session(const std::string& request, Stream& stream);
  std::string list_devices(const std::string& request, Stream& stream);
  std::string reset(const std::string& request, Stream& stream);

  std::shared_ptr<Client> find(const std::string& handle);
  void close(const std::string& handle);

  TaskServer& server_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Client>> clients_;
};

}  // namespace tensormill::distributed
