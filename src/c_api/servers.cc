// This process as one task of a cluster.
#include <atomic>

#include "c_api/messages.h"
#include "models/session_config.h"
#include "runtime/server.h"
#include "tensormill/cluster.pb.h"

using namespace tensormill;
using namespace tensormill::c_api;

struct TF_Server {
  explicit TF_Server(const ServerOptions& options) : engine(Server::start(options)), target(engine->target()) {}

  const std::unique_ptr<Server> engine;
  const std::string target;
  std::atomic<bool> is_stopped;
};

TF_Server* TF_NewServer(const void* server_def, size_t length, TF_Status* status) {
  return guarded(status, [&] {
    const auto def = parse_argument<tensorflow::ServerDef>(bytes_of(server_def, length, "ServerDef"));
    if (!def.protocol().empty() && !def.protocol().starts_with("grpc"))
      throw not_found("The protocol must be grpc, not '{}'", def.protocol());
    ServerOptions options{{}, def.job_name(), def.task_index(), session_options_of(def.default_session_config())};
    for (const tensorflow::JobDef& job : def.cluster().job())
      options.cluster[job.name()].insert(job.tasks().begin(), job.tasks().end());
    return new TF_Server(options);
  });
}

void TF_ServerStart(TF_Server* server, TF_Status* status) {
  guarded(status, [&] {
    if (required(server, "server").is_stopped)
      throw failed_precondition("A server that has stopped cannot start again");
  });
}

void TF_ServerStop(TF_Server* server, TF_Status* status) {
  guarded(status, [&] {
    required(server, "server").engine->stop();
    server->is_stopped = true;
    server->is_stopped.notify_all();
  });
}

void TF_ServerJoin(TF_Server* server, TF_Status* status) {
  guarded(status, [&] { required(server, "server").is_stopped.wait(false); });
}

const char* TF_ServerTarget(TF_Server* server) { return server != nullptr ? server->target.c_str() : nullptr; }
void TF_DeleteServer(TF_Server* server) { delete server; }
