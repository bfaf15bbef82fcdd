// A channel from one worker to each of the others, and the waits on them. For one thread at a time.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "collectives/channel.h"

namespace tensormill::collectives {

struct Membership {
  std::vector<std::string> addresses;  // Of every worker, by rank.
  int rank = 0;
  std::string key_file;
  std::chrono::duration<double> patience;  // For the others to join, and for each message.

  int size() const { return static_cast<int>(addresses.size()); }
  std::string name_of(int peer) const;
};

class Mesh {
 public:
  // Waits for all the others. It listens only for that long. `stop` ends this and every later wait.
  Mesh(const Membership& members, const Cancellation& stop);

  const Membership& members() const { return members_; }
  Channel& channel(int peer) { return *channels_[peer]; }

  // Keeps all channels moving until `is_done`. Errors name the worker at fault, which for lateness is `awaited`.
  void wait(int awaited, absl::FunctionRef<bool()> is_done);

 private:
  const Membership& members_;
  const Cancellation& stop_;
  std::vector<std::unique_ptr<Channel>> channels_;
  std::vector<pollfd> wanted_;
};

}  // namespace tensormill::collectives
