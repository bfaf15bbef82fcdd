// What planning and running need of their session, which owns it. Any thread may use it.
#pragma once

#include <memory>
#include <vector>

#include "devices/device.h"
#include "runtime/resources.h"
#include "runtime/session.h"

namespace tensormill {

struct Environment {
  SessionOptions options;
  std::vector<std::unique_ptr<Device>> devices;  // The first is the default.
  Resources resources;

  // The first device that matches what a node asks for.
  Device& place(const Node& node) const;
};

}  // namespace tensormill
