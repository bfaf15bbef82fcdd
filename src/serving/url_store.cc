#include "serving/url_store.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/file_store.h"
#include "base/socket.h"

namespace tensormill::serving {
namespace {

// A question or an answer. It travels as its number of parts, and then each part's size and bytes.
using Parts = std::vector<std::string>;

constexpr timeval kLongestSilence{.tv_sec = 300};

// Without the working directory, which Python would search first.
constexpr const char* kProgram =
    "import sys; sys.path[:] = filter(None, sys.path); import tensormill.files.url_reader as r; r.main()";

// The child, whose standard input is the other end of a socket. It ends when that closes.
class ReaderProcess {
 public:
  explicit ReaderProcess(const std::string& python) {
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    socket_ = Descriptor(ends[0]);
    const Descriptor childs_end(ends[1]);
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &kLongestSilence, sizeof kLongestSilence);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, childs_end.get(), STDIN_FILENO);
    const char* const words[] = {python.c_str(), "-c", kProgram, nullptr};
    const int error = posix_spawnp(&pid_, words[0], &actions, nullptr, const_cast<char* const*>(words), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw file_error("start", python, error);
  }

  ~ReaderProcess() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  // Nothing if it has died or hung.
  std::optional<Parts> ask(const Parts& question) const {
    std::string bytes;
    const auto put_size = [&](uint64_t size) { bytes.append(reinterpret_cast<const char*>(&size), sizeof size); };
    put_size(question.size());
    for (const std::string& part : question) {
      put_size(part.size());
      bytes += part;
    }
    uint64_t size = 0;
    if (send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != bytes.size() || !receive(&size, sizeof size)) {
      return std::nullopt;
    }
    Parts answer(size);
    for (std::string& part : answer) {
      if (!receive(&size, sizeof size)) return std::nullopt;
      part.resize(size);
      if (!receive(part.data(), size)) return std::nullopt;
    }
    return answer;
  }

 private:
  // A wait with a time limit is interrupted whenever the process is stopped or frozen, even with no handler.
  bool receive(void* into, size_t size) const {
    for (size_t done = 0; done < size;) {
      const ssize_t count = recv(socket_.get(), static_cast<char*>(into) + done, size - done, 0);
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) done += count;
    }
    return true;
  }

  Descriptor socket_;
  pid_t pid_ = 0;
};

class UrlStore final : public FileStore {
 public:
  explicit UrlStore(std::string python) : python_(std::move(python)) {}

  FileStatus status(const std::string& path) override {
    const Parts found = ask({"inspect", path});
    return {found.at(0) == "True" ? FileStatus::Kind::kDirectory : FileStatus::Kind::kFile, std::stoull(found.at(1)),
            std::stoll(found.at(2)), found.at(3)};
  }

  std::vector<std::string> list(const std::string& directory) override { return ask({"list", directory}); }

  std::string fetch(const std::string& path, uint64_t offset, uint64_t count) override {
    return std::move(ask({"read", path, std::to_string(offset), std::to_string(count)}).at(0));
  }

  std::unique_ptr<Writer> create_draft(const std::string& path) override { throw only_reads(path); }
  void make_directories(const std::string& path) override { throw only_reads(path); }
  void remove(const std::string& path) override { throw only_reads(path); }
  void remove_tree(const std::string& path) override { throw only_reads(path); }
  void rename(const std::string& /*from*/, const std::string& to) override { throw only_reads(to); }

 private:
  static Error only_reads(const std::string& path) { return unimplemented("The model server cannot write {}", path); }

  // An answer ends with its code.
  Parts ask(const Parts& question) {
    const std::scoped_lock lock(mutex_);
    if (!reader_) reader_.emplace(python_);
    std::optional<Parts> answer = reader_->ask(question);
    if (!answer || answer->empty()) {
      reader_.reset();
      throw Error(Code::kUnavailable, fmt::format("Cannot read {}: {} has ended or hung", question[1], python_));
    }
    if (const int code = std::stoi(answer->back())) throw Error(static_cast<Code>(code), answer->front());
    answer->pop_back();
    return std::move(*answer);
  }

  const std::string python_;
  std::mutex mutex_;
  std::optional<ReaderProcess> reader_;
};

}  // namespace

void read_urls_with(const std::string& python) { set_fallback_file_store(std::make_unique<UrlStore>(python)); }

}  // namespace tensormill::serving
