// The versions that requests can reach. The manager's thread publishes them, and any thread may look them up: nobody
// holds the lock for longer than a look-up takes.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "serving/config.h"
#include "serving/service.h"
#include "serving/source.h"

namespace tensormill::serving {

class Catalog : public Service {
 public:
  struct Entry {
    ByVersion<ServableHandle> available;
    ByVersion<VersionStatus> statuses;
    Labels labels;
    std::string trouble;  // Why it lacks a version, if that is known.
  };

  void publish(const std::string& model, Entry entry);
  void withdraw(const std::string& model);

  // From now on it is not ready, though it goes on answering.
  void begin_stopping() { is_stopping_ = true; }

  ServableHandle find(const ModelSpec& spec) const override;
  std::vector<VersionStatus> status(const ModelSpec& spec) const override;
  bool has_model(std::string_view name) const override;
  bool is_ready() const override;

 private:
  const Entry& entry_of(const std::string& model) const;

  mutable std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> models_;
  std::atomic<bool> is_stopping_;
};

}  // namespace tensormill::serving
