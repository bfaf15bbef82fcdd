#include "graph/device_name.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <vector>

#include "base/error.h"

namespace tensormill {

DeviceName DeviceName::parse(std::string_view text) {
  const auto malformed = [&] { return invalid_argument("Malformed device specification '{}'", text); };
  const auto number = [&](const std::string& digits) -> std::optional<int> {
    int value = 0;
    if (digits == "*") return std::nullopt;
    if (!absl::SimpleAtoi(digits, &value) || value < 0) throw malformed();
    return value;
  };

  DeviceName name;
  const std::vector<std::string> parts = absl::StrSplit(std::string(text), '/', absl::SkipEmpty());
  for (const std::string& part : parts) {
    std::vector<std::string> fields = absl::StrSplit(part, ':');
    const std::string key = absl::AsciiStrToUpper(fields[0]);
    if (key == "CPU" || key == "GPU") fields.insert(fields.begin(), "device");
    if (fields[0] == "device" && (fields.size() == 2 || fields.size() == 3)) {
      if (fields[1] != "*") name.type = absl::AsciiStrToUpper(fields[1]);
      if (fields.size() == 3) name.index = number(fields[2]);
    } else if (fields[0] == "job" && fields.size() == 2) {
      name.job = fields[1];
    } else if (fields[0] == "replica" && fields.size() == 2) {
      name.replica = number(fields[1]);
    } else if (fields[0] == "task" && fields.size() == 2) {
      name.task = number(fields[1]);
    } else {
      throw malformed();
    }
  }
  return name;
}

DeviceName DeviceName::overridden_by(const DeviceName& inner) const {
  return {inner.job ? inner.job : job, inner.replica ? inner.replica : replica, inner.task ? inner.task : task,
          inner.type ? inner.type : type, inner.index ? inner.index : index};
}

std::string to_string(const DeviceName& name) {
  std::string text;
  if (name.job) text += "/job:" + *name.job;
  if (name.replica) text += fmt::format("/replica:{}", *name.replica);
  if (name.task) text += fmt::format("/task:{}", *name.task);
  if (name.type) text += fmt::format("/device:{}:{}", *name.type, name.index ? std::to_string(*name.index) : "*");
  return text;
}

}  // namespace tensormill
