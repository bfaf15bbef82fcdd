// Keeps the loaded versions of each model as its config and its folder say, and is the Service that finds them.
//
// One thread of its own does all the loading and unloading, at a low priority once the first config is applied. No
// request waits for it, and none pays for freeing a version. Any thread may call the manager.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "serving/catalog.h"
#include "serving/observer.h"
#include "serving/restraint.h"

namespace tensormill::serving {

class Loader;

struct ManagerOptions {
  Duration poll_period = std::chrono::seconds(1);  // Zero to look only when a config is applied.
  int64_t most_retries = 5;                        // Of a version whose files stay the same.
  Duration retry_period = std::chrono::minutes(1);
  bool unloads_first = false;  // It saves memory, at the cost of a gap in service.
  bool allows_labels_for_unavailable_versions = false;
  uint64_t most_bytes = UINT64_MAX;  // For the estimates of all that is loaded.
  std::vector<std::string> roots;    // Where a client may name base paths, beside those that the operator has.
};

class Manager : public Catalog {
 public:
  enum class Author : uint8_t { kOperator, kClient };

  Manager(ManagerOptions options, const Loader& loader, Observer& observer);
  ~Manager() override;

  // Replaces the list of models, and waits until each has been loaded or has failed. It throws the first failure, which
  // keeps no other model from changing. A client's config that leaves the roots is refused whole.
  void configure(std::vector<ModelConfig> configs, Author author);

  Observer& observer() const { return observer_; }

 private:
  struct Loaded {
    std::string folder;
    ServableHandle servable;
    uint64_t bytes = 0;
  };

  // What is known of a version that is not available.
  struct Attempt {
    VersionStatus status;
    size_t fingerprint = 0;
    int64_t failures = 0;
    Clock::time_point retry_time;
  };

  struct Model {
    ModelConfig config;
    ByVersion<Loaded> loaded;
    ByVersion<Attempt> attempts;
    Labels labels;  // As they are served: one that is to move stays until its new version is available.
    std::string trouble;
  };

  // A change of config tries every version at once. A poll waits for the files to stay the same since the last.
  enum class Occasion : uint8_t { kConfig, kPoll };

  void work();
  void apply(std::vector<ModelConfig> configs, Author author);
  void check_roots(const std::vector<ModelConfig>& configs) const;

  // Gives what keeps the model from being as its config says.
  std::optional<Error> update(Model& model, Occasion occasion);
  std::set<int64_t> load_wanted(Model& model, const ByVersion<std::string>& folders, Occasion occasion);
  bool is_due(Attempt& attempt, const std::string& folder, Occasion occasion) const;
  bool load(Model& model, int64_t version, const std::string& folder);
  uint64_t reserve(const std::string& folder);
  void unload_all_but(Model& model, const std::set<int64_t>& kept);
  void free_unused();
  void wait_until_freed();
  void publish(const Model& model);

  const ManagerOptions options_;
  const Loader& loader_;
  Observer& observer_;

  // Only the manager's thread touches these.
  std::map<std::string, Model> managed_;
  std::vector<Loaded> retired_;  // Out of the catalog, but perhaps still in use.
  std::set<std::string> roots_;
  Restraint restraint_;

  std::mutex jobs_mutex_;
  std::condition_variable has_jobs_;
  std::deque<std::packaged_task<void()>> jobs_;
  bool is_closing_ = false;
  std::jthread thread_;
};

}  // namespace tensormill::serving
