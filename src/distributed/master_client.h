// The client's side of MasterService.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "distributed/settings.h"
#include "runtime/cluster.h"

namespace tensormill::distributed {

// It calls the server only when it is first used, and then waits for it to be up.
std::unique_ptr<RemoteSession> remote_session(std::shared_ptr<Graph> graph, const SessionOptions& options,
                                              const Settings& settings);

void reset_remotely(const SessionOptions& session, const std::vector<std::string>& containers,
                    const RunOptions& options, const Settings& settings);

}  // namespace tensormill::distributed
