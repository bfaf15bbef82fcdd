#include "serving/catalog.h"

#include <algorithm>

namespace tensormill::serving {
namespace {

Error no_version(const std::string& model, std::optional<int64_t> version, const Catalog::Entry& entry) {
  if (version) return not_found("Version {} of the model '{}' is not available", *version, model);
  return not_found("The model '{}' has no available version{}{}", model, entry.trouble.empty() ? "" : ": ",
                   entry.trouble);
}

}  // namespace

void Catalog::publish(const std::string& model, Entry entry) {
  const std::scoped_lock lock(mutex_);
  std::swap(models_[model], entry);
}

void Catalog::withdraw(const std::string& model) {
  const std::scoped_lock lock(mutex_);
  models_.erase(model);
}

const Catalog::Entry& Catalog::entry_of(const std::string& model) const {
  const auto found = models_.find(model);
  if (found == models_.end()) throw not_found("There is no model '{}'", model);
  return found->second;
}

ServableHandle Catalog::find(const ModelSpec& spec) const {
  const std::scoped_lock lock(mutex_);
  const Entry& entry = entry_of(spec.name);
  std::optional<int64_t> version = spec.version;
  if (!version && !spec.label.empty()) {
    const auto label = entry.labels.find(spec.label);
    if (label == entry.labels.end()) throw invalid_argument("The model '{}' has no label '{}'", spec.name, spec.label);
    version = label->second;
  }
  const auto found = version ? entry.available.find(*version) : entry.available.begin();
  if (found == entry.available.end()) throw no_version(spec.name, version, entry);
  return found->second;
}

std::vector<VersionStatus> Catalog::status(const ModelSpec& spec) const {
  const std::scoped_lock lock(mutex_);
  const Entry& entry = entry_of(spec.name);
  std::vector<VersionStatus> statuses;
  for (const auto& [version, status] : entry.statuses) {
    if (spec.version.value_or(version) == version) statuses.push_back(status);
  }
  if (statuses.empty()) throw no_version(spec.name, spec.version, entry);
  return statuses;
}

bool Catalog::has_model(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  return models_.contains(name);
}

bool Catalog::is_ready() const {
  const auto is_available = [](const auto& model) { return !model.second.available.empty(); };
  const std::scoped_lock lock(mutex_);
  return !is_stopping_ && (models_.empty() || std::ranges::any_of(models_, is_available));
}

}  // namespace tensormill::serving
