// Turns a version's folder into a Servable that is ready for its first request: restored, planned, compiled and warmed
// up. Any thread may call it. It owns the batcher, so it outlives what it loads.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "serving/config.h"
#include "serving/loaded_model.h"
#include "serving/observer.h"

namespace tensormill::serving {

struct LoaderOptions {
  ModelOptions model;
  bool warms_up = true;
  int64_t warm_up_repeats = 1;
  std::optional<BatchingOptions> batching;
  bool reads_batching_of_each_model = false;
};

class Loader {
 public:
  Loader(LoaderOptions options, Observer& observer);

  // The bytes that it will take, from the sizes of its files.
  static uint64_t estimate(const std::string& folder);

  ServableHandle load(const std::string& name, int64_t version, const std::string& source) const;

 private:
  std::optional<BatchingOptions> batching_for(const std::string& folder) const;
  void replay_requests(const ServableHandle& model, const std::string& path) const;

  LoaderOptions options_;
  Observer& observer_;
  std::unique_ptr<Batcher> batcher_;
};

}  // namespace tensormill::serving
