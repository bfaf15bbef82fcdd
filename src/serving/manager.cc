#include "serving/manager.h"

#include <algorithm>
#include <utility>

#include "base/file_confinement.h"
#include "base/file_system.h"
#include "serving/loader.h"
#include "serving/log.h"

namespace tensormill::serving {
namespace {

using namespace std::chrono_literals;
using State = VersionStatus::State;

constexpr Duration kFreeingPeriod = 5ms;
constexpr Duration kLongestWaitForRequests = 30s;
constexpr size_t kMostEndedVersions = 100;  // Of one model, whose status is remembered.

// The versions that a policy allows, of those that there are.
ByVersion<std::string> candidates_of(const ModelConfig& config) {
  ByVersion<std::string> folders = list_versions(config.base_path);
  if (const std::set<int64_t>& specific = config.policy.specific; !specific.empty() && !folders.empty()) {
    std::erase_if(folders, [&](const auto& folder) { return !specific.contains(folder.first); });
    if (folders.empty()) throw not_found("{} has none of the specific versions", config.base_path);
  }
  return folders;
}

// A URL's store may give a meaning to dots, colons, queries and escapes, so the part past the root must have none.
bool is_under(const std::string& path, const std::string& root) {
  if (is_local(path) && is_local(root)) return is_within(real_path(path), real_path(root));
  if (is_local(root) || !is_within(path, root)) return false;
  const std::string_view rest = std::string_view(path).substr(root.size());
  return rest.find("..") == rest.npos && rest.find_first_of(":?#%\\") == rest.npos;
}

}  // namespace

Manager::Manager(ManagerOptions options, const Loader& loader, Observer& observer)
    : options_(std::move(options)),
      loader_(loader),
      observer_(observer),
      roots_(options_.roots.begin(), options_.roots.end()),
      thread_([this] { work(); }) {}

Manager::~Manager() {
  const std::scoped_lock lock(jobs_mutex_);
  is_closing_ = true;
  has_jobs_.notify_one();
}

void Manager::configure(std::vector<ModelConfig> configs, Author author) {
  std::packaged_task<void()> job([&] { apply(std::move(configs), author); });
  std::future<void> done = job.get_future();
  {
    const std::scoped_lock lock(jobs_mutex_);
    jobs_.push_back(std::move(job));
    has_jobs_.notify_one();
  }
  done.get();
}

void Manager::work() {
  const bool polls = options_.poll_period > Duration::zero();
  Clock::time_point next_poll = Clock::now() + options_.poll_period;
  while (true) {
    std::unique_lock lock(jobs_mutex_);
    Clock::time_point wake = polls ? next_poll : Clock::now() + 24h;
    if (!retired_.empty()) wake = std::min(wake, Clock::now() + kFreeingPeriod);
    has_jobs_.wait_until(lock, wake, [&] { return is_closing_ || !jobs_.empty(); });
    if (is_closing_) return;
    auto jobs = std::exchange(jobs_, {});
    lock.unlock();

    for (std::packaged_task<void()>& job : jobs) {
      job();
      restraint_.lower_priority();
    }
    if (polls && Clock::now() >= next_poll) {
      for (auto& [name, model] : managed_) update(model, Occasion::kPoll);
      next_poll = Clock::now() + options_.poll_period;
    }
    free_unused();
  }
}

void Manager::check_roots(const std::vector<ModelConfig>& configs) const {
  for (const ModelConfig& config : configs) {
    if (std::ranges::none_of(roots_, [&](const std::string& root) { return is_under(config.base_path, root); })) {
      throw Error(Code::kPermissionDenied,
                  fmt::format("{} is outside the server's base paths and its --model_roots", config.base_path));
    }
  }
}

void Manager::apply(std::vector<ModelConfig> configs, Author author) {
  if (author == Author::kClient) {
    check_roots(configs);
  } else {
    roots_ = {options_.roots.begin(), options_.roots.end()};
    for (const ModelConfig& config : configs) roots_.insert(config.base_path);
  }

  std::set<std::string> names;
  for (const ModelConfig& config : configs) names.insert(config.name);
  for (auto next = managed_.begin(); next != managed_.end();) {
    const auto model = next++;
    if (names.contains(model->first)) continue;
    unload_all_but(model->second, {});
    withdraw(model->first);
    managed_.erase(model);
  }

  std::optional<Error> first_failure;
  for (ModelConfig& config : configs) {
    Model& model = managed_[config.name];
    model.config = std::move(config);
    std::optional<Error> failure = update(model, Occasion::kConfig);
    if (!first_failure) first_failure = std::move(failure);
  }
  free_unused();
  if (first_failure) throw Error(*first_failure);
}

std::optional<Error> Manager::update(Model& model, Occasion occasion) {
  const ModelConfig& config = model.config;
  std::optional<Error> failure;
  std::set<int64_t> kept;
  bool is_emptied = false;
  try {
    const ByVersion<std::string> folders = candidates_of(config);
    kept = load_wanted(model, folders, occasion);
    is_emptied = folders.empty();
    if (is_emptied) throw not_found("{} has no versions, which are folders with numbers for names", config.base_path);
    if (kept.empty()) failure = model.attempts[folders.begin()->first].status.error;
  } catch (...) {
    failure = current_error();
  }
  // What is served stays until something can take its place.
  if (kept.empty() && !is_emptied) {
    for (const auto& [version, loaded] : model.loaded) kept.insert(version);
  }

  Labels labels = config.labels;
  for (auto& [label, version] : labels) {
    if (kept.contains(version)) continue;
    const auto served = model.labels.find(label);
    const bool would_move = served != model.labels.end() && served->second != version &&
                            model.loaded.contains(served->second) && !is_emptied;
    if (!failure && (would_move || !options_.allows_labels_for_unavailable_versions)) {
      failure = failed_precondition("The label '{}' of the model '{}' names version {}, which is not available", label,
                                    config.name, version);
    }
    if (would_move) version = served->second;
  }
  for (const auto& [label, version] : labels) {
    if (version != config.labels.at(label)) kept.insert(version);
  }
  model.labels = std::move(labels);

  const std::string trouble = failure ? failure->what() : "";
  if (std::exchange(model.trouble, trouble) != trouble && failure) log_line("Model '{}': {}", config.name, trouble);
  unload_all_but(model, kept);
  return failure;
}

// A version that does not load is passed over, so the one below it is served.
std::set<int64_t> Manager::load_wanted(Model& model, const ByVersion<std::string>& folders, Occasion occasion) {
  std::set<int64_t> wanted;
  std::set<int64_t> awaited;
  for (auto next = folders.begin(); next != folders.end() && wanted.size() < model.config.policy.count; ++next) {
    const auto& [version, folder] = *next;
    if (const auto found = model.loaded.find(version); found == model.loaded.end() || found->second.folder != folder) {
      Attempt& attempt = model.attempts[version];
      attempt.status.version = version;
      if (!is_due(attempt, folder, occasion)) {
        awaited.insert(version);
        continue;
      }
      if (options_.unloads_first) {
        std::set<int64_t> kept = wanted;
        for (auto later = std::next(next); later != folders.end(); ++later) {
          if (kept.size() + 1 < model.config.policy.count) kept.insert(later->first);
        }
        unload_all_but(model, kept);
        wait_until_freed();
      }
      if (!load(model, version, folder)) continue;
    }
    wanted.insert(version);
  }
  std::erase_if(model.attempts, [&](const auto& attempt) {
    return attempt.second.status.state == State::kStart && !awaited.contains(attempt.first);
  });
  return wanted;
}

bool Manager::is_due(Attempt& attempt, const std::string& folder, Occasion occasion) const {
  const size_t fingerprint = fingerprint_of(folder);
  const bool has_changed = std::exchange(attempt.fingerprint, fingerprint) != fingerprint;
  if (has_changed || occasion == Occasion::kConfig) attempt.failures = 0;
  if (occasion == Occasion::kConfig) return true;
  return !has_changed &&
         (attempt.failures == 0 || (attempt.failures <= options_.most_retries && Clock::now() >= attempt.retry_time));
}

bool Manager::load(Model& model, int64_t version, const std::string& folder) {
  const std::string& name = model.config.name;
  Attempt& attempt = model.attempts[version];
  attempt.status = {.version = version, .state = State::kLoading};
  publish(model);
  const Clock::time_point start = Clock::now();
  try {
    const uint64_t bytes = reserve(folder);
    const Restraint::Scope restrained(restraint_);
    Loaded loaded{folder, loader_.load(name, version, folder), bytes};
    if (fingerprint_of(folder) != attempt.fingerprint) {
      throw Error(Code::kAborted, fmt::format("{} changed while it was being loaded", folder));
    }
    std::swap(model.loaded[version], loaded);
    if (loaded.servable) retired_.push_back(std::move(loaded));  // The base path has changed.
  } catch (...) {
    const Error error = current_error();
    log_line("Cannot load version {} of '{}': {}", version, name, error.what());
    observer_.on_load(name, error.code(), Clock::now() - start);
    attempt.status = {.version = version, .state = State::kEnd, .error = error};
    attempt.retry_time = Clock::now() + options_.retry_period;
    ++attempt.failures;
    publish(model);
    return false;
  }
  attempt.failures = 0;
  publish(model);
  observer_.on_load(name, std::nullopt, Clock::now() - start);
  log_line("Loaded version {} of '{}' from {} in {} ms", version, name, folder, (Clock::now() - start) / 1ms);
  return true;
}

uint64_t Manager::reserve(const std::string& folder) {
  const uint64_t bytes = Loader::estimate(folder);
  const auto used = [&] {
    uint64_t sum = 0;
    for (const Loaded& loaded : retired_) sum += loaded.bytes;
    for (const auto& [name, model] : managed_) {
      for (const auto& [version, loaded] : model.loaded) sum += loaded.bytes;
    }
    return sum;
  };
  if (used() + bytes > options_.most_bytes) wait_until_freed();
  if (used() + bytes > options_.most_bytes) {
    throw resource_exhausted("{} needs about {} bytes, but {} of the {} for models are taken", folder, bytes, used(),
                             options_.most_bytes);
  }
  return bytes;
}

// It publishes the model, so that its labels move at the moment when its old versions go.
void Manager::unload_all_but(Model& model, const std::set<int64_t>& kept) {
  for (auto next = model.loaded.begin(); next != model.loaded.end();) {
    const auto loaded = next++;
    if (kept.contains(loaded->first)) continue;
    model.attempts[loaded->first].status = {.version = loaded->first, .state = State::kUnloading};
    retired_.push_back(std::move(loaded->second));
    model.loaded.erase(loaded);
  }
  size_t ended = 0;
  for (auto next = model.attempts.begin(); next != model.attempts.end();) {
    const auto attempt = next++;
    if (attempt->second.status.state == State::kEnd && ++ended > kMostEndedVersions) model.attempts.erase(attempt);
  }
  publish(model);
}

void Manager::free_unused() {
  // Only a holder can make another handle, so a count of one stays one.
  const auto unused = std::ranges::partition(retired_, [](const Loaded& old) { return old.servable.use_count() > 1; });
  if (unused.empty()) return;
  const Restraint::Scope restrained(restraint_);
  for (Loaded& old : unused) {
    const std::string name = old.servable->name();
    const int64_t version = old.servable->version();
    old.servable.reset();
    log_line("Unloaded version {} of '{}'", version, name);
    if (const auto model = managed_.find(name); model != managed_.end()) {
      const auto attempt = model->second.attempts.find(version);
      if (attempt == model->second.attempts.end() || attempt->second.status.state != State::kUnloading) continue;
      attempt->second.status.state = State::kEnd;
      publish(model->second);
    }
  }
  retired_.erase(unused.begin(), unused.end());
}

void Manager::wait_until_freed() {
  const Clock::time_point deadline = Clock::now() + kLongestWaitForRequests;
  for (free_unused(); !retired_.empty() && Clock::now() < deadline; free_unused()) {
    std::this_thread::sleep_for(kFreeingPeriod);
  }
}

void Manager::publish(const Model& model) {
  Entry entry{.labels = model.labels, .trouble = model.trouble};
  for (const auto& [version, attempt] : model.attempts) entry.statuses[version] = attempt.status;
  for (const auto& [version, loaded] : model.loaded) {
    entry.available[version] = loaded.servable;
    entry.statuses[version] = {.version = version, .state = State::kAvailable};
  }
  Catalog::publish(model.config.name, std::move(entry));
}

}  // namespace tensormill::serving
