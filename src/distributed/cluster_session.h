// A session's dealings with the other tasks. It is bound to the link that it first had to each: what a task kept for it
// is gone once that breaks, so its later steps there fail as aborted, and the program opens a new session.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "distributed/switchboard.h"
#include "distributed/values.h"
#include "runtime/cluster.h"

namespace tensormill::distributed {

class ClusterSession final : public Cluster {
 public:
  // `tasks` has the server's own first.
  ClusterSession(std::shared_ptr<Switchboard> switchboard, std::shared_ptr<Site> site, std::vector<DeviceName> tasks);
  ~ClusterSession() override;
  ClusterSession(const ClusterSession&) = delete;
  ClusterSession& operator=(const ClusterSession&) = delete;

  std::shared_ptr<Site> site() const override { return site_; }
  const std::vector<DeviceName>& tasks() const override { return tasks_; }
  std::vector<DeviceInfo> meet(const DeviceName& task, StepWatch& watch) override;
  std::vector<DeviceInfo> describe(const DeviceName& task) const override;
  const Devices* devices_of(const DeviceName& task) const override;
  Handle enrol(const Plan& plan) override;
  std::shared_ptr<Rendezvous> start(const Plan& plan, StepWatch& watch) override;
  void check() const override;

  void end(const Error& reason);

 private:
  struct Peer {
    std::shared_ptr<Link> link;
    Devices stand_ins;
  };
  struct Enrolment;
  class Run;

  std::shared_ptr<Switchboard> switchboard_;
  std::shared_ptr<Site> site_;
  std::vector<DeviceName> tasks_;
  uint64_t id_;
  Exports exports_;

  mutable std::mutex mutex_;
  std::map<std::string, Peer> peers_;
  std::set<uint64_t> runs_;  // Those whose handles may be in use.
  std::optional<Error> ended_by_;
};

}  // namespace tensormill::distributed
