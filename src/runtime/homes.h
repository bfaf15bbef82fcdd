// In a cluster, a queue or a list stays in the process that made it, and only its handle travels. This follows such
// handles through a step as it is pruned, so that the ops that use an object run at its home.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>

#include "devices/device.h"
#include "graph/graph.h"

namespace tensormill {

class Homes {
 public:
  // `host` is the session's own. `home_of_lists`, if given, is where every list and dataset is made.
  Homes(Device& host, Device* home_of_lists) : host_(host), home_of_lists_(home_of_lists) {}

  // Null for what is no handle of such an object.
  Device* of(const Output& handle) const;
  void set(const Output& handle, Device* home);

  // For each node, after those of its inputs. `device` is where it has work to do, if anywhere.
  void note(Node& node, Device* device);

  // Where a computation must run for the objects that it takes or makes, or null.
  Device* required_for(Node& node) const;

  void require_one(std::span<const Output> values) const;  // Throws ScatteredObjects.

 private:
  Device& host_;
  Device* home_of_lists_;
  absl::flat_hash_map<Output, Device*> homes_;
};

}  // namespace tensormill
