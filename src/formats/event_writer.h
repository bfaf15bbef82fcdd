// Writes a new event file for TensorBoard. Any thread may call it.
//
// An event reaches the kernel before `write` returns, so a killed process loses none, and no thread has to flush them.
// A remote file can only be sent whole, so `write` sends it at most every 30 seconds.
#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <string_view>

#include "base/file_system.h"

namespace tensormill {

class EventWriter {
 public:
  // Makes the directory if need be, and never touches an existing file.
  explicit EventWriter(const std::string& directory, std::string_view suffix = "", std::string_view stem = "events");

  const std::string& path() const { return file_.path(); }

  void write(std::string_view serialized_event);
  void sync();

 private:
  std::mutex mutex_;
  OutputFile file_;
  std::chrono::steady_clock::time_point next_flush_;
};

}  // namespace tensormill
