// One step that is fed and fetched in instalments. Each instalment is a step of its own, which also fetches what later
// ones will need, to be fed to them. So no operation has its effect twice. Any thread may call it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <mutex>
#include <span>
#include <vector>

#include "runtime/session.h"

namespace tensormill::c_api {

class PartialRun {
 public:
  // `whole` has all that the instalments may use. The session must outlive this.
  PartialRun(Session& session, Signature whole);

  // Takes a value for each of the part's feeds, and gives one for each of its fetches. An instalment that is refused
  // changes nothing; one that fails as it runs ends the whole step.
  std::vector<Tensor> run(const Signature& part, std::span<const Tensor> values);

  // Whether it has failed, or has nothing left to feed, fetch or run.
  bool is_over() const;

 private:
  Session& session_;
  mutable std::mutex mutex_;
  Signature remaining_;
  absl::flat_hash_map<Output, Tensor> values_;  // Those fed, and those kept for later.
  absl::flat_hash_set<const Node*> done_;
};

}  // namespace tensormill::c_api
