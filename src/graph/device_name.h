// A whole or partial device name, such as "/job:ps/task:0" or "/cpu:1".
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tensormill {

struct DeviceName {
  std::optional<std::string> job;
  std::optional<int> replica;
  std::optional<int> task;
  std::optional<std::string> type;  // In capitals.
  std::optional<int> index;

  static DeviceName parse(std::string_view text);

  // This name, with every part that `inner` gives replaced.
  DeviceName overridden_by(const DeviceName& inner) const;

  // Whether `device` has every part that this name gives.
  bool matches(const DeviceName& device) const { return device.overridden_by(*this) == device; }

  bool operator==(const DeviceName&) const = default;
};

// The canonical spelling: "/job:ps/task:0/device:CPU:1".
std::string to_string(const DeviceName& name);

}  // namespace tensormill
