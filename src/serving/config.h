// What a model server's config files say, checked. Errors name the file. Any thread may call these.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tensorflow::serving {
class ModelServerConfig;
}

namespace tensormill::serving {

using Labels = std::map<std::string, int64_t>;

// The versions to serve: the `count` highest that load, among the `specific` ones if there are any.
struct VersionPolicy {
  size_t count = 1;
  std::set<int64_t> specific;
};

struct ModelConfig {
  std::string name;
  std::string base_path;
  VersionPolicy policy;
  Labels labels;
};

std::vector<ModelConfig> models_of(const tensorflow::serving::ModelServerConfig& config);
std::vector<ModelConfig> parse_model_config(std::string_view text, const std::string& path);

struct BatchingOptions {
  int64_t most_request_rows = 1000;
  int64_t most_batch_rows = 1000;
  int64_t most_queued_batches = 10;
  std::chrono::microseconds timeout{0};
  std::vector<int64_t> allowed_sizes;  // Ascending. A batch is padded to the next.
  bool pads_rows = false;  // Rows of unlike extents are joined too, with zeros or empty strings after the shorter.
  int threads = 0;         // Zero for one on each core.
};

BatchingOptions read_batching_options(const std::string& path);

// The keys and certificates are PEM.
struct TlsOptions {
  std::string key;
  std::string certificate;
  std::string client_authority;
  bool verifies_clients = false;
};

TlsOptions read_tls_options(const std::string& path);

// The route of the metrics, or nothing if the monitoring config does not enable them.
std::string read_metrics_path(const std::string& path);

}  // namespace tensormill::serving
