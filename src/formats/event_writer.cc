#include "formats/event_writer.h"

#include <sys/utsname.h>

#include <chrono>

#include "base/error.h"
#include "formats/records.h"
#include "tensormill/summary.pb.h"

namespace tensormill {
namespace {

constexpr std::chrono::seconds kRemoteFlushInterval{30};

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// TensorBoard reads files in the order of their names, so a name that is taken gives way to that of the next second.
OutputFile create_event_file(const std::string& directory, std::string_view suffix, std::string_view stem) {
  make_directories(directory);
  utsname host{};
  uname(&host);
  for (auto second = static_cast<int64_t>(seconds_since_1970());; ++second) {
    try {
      return {join_path(directory, fmt::format("{}.out.tfevents.{:010}.{}{}", stem, second, host.nodename, suffix)),
              OutputFile::IfExists::kFail};
    } catch (const Error& error) {
      if (error.code() != Code::kAlreadyExists) throw;
    }
  }
}

}  // namespace

EventWriter::EventWriter(const std::string& directory, std::string_view suffix, std::string_view stem)
    : file_(create_event_file(directory.empty() ? "." : directory, suffix, stem)) {
  tensorflow::Event event;
  event.set_wall_time(seconds_since_1970());
  event.set_file_version("brain.Event:2");
  write(event.SerializeAsString());
}

void EventWriter::write(std::string_view serialized_event) {
  const std::scoped_lock lock(mutex_);
  append_record(file_, serialized_event);
  const auto now = std::chrono::steady_clock::now();
  if (now < next_flush_) return;
  file_.flush();
  if (!is_local(file_.path())) next_flush_ = now + kRemoteFlushInterval;
}

void EventWriter::sync() {
  const std::scoped_lock lock(mutex_);
  file_.sync();
}

}  // namespace tensormill
