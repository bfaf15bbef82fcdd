#include "serving/loader.h"

#include "base/cores.h"
#include "formats/records.h"
#include "models/saved_model_files.h"
#include "serving/rpc.h"

namespace tensormill::serving {
namespace {

constexpr int64_t kMostWarmUpRecords = 1000;

// The model is not batched yet, so the reply comes before infer() returns.
struct WarmUpCall : Rpc {
  void reply(Outcome<std::string> response) override { outcome = std::move(response); }

  Outcome<std::string> outcome;
};

void replay(const ServableHandle& model, const LoggedRequest& request) {
  WarmUpCall call;
  call.request = request.bytes;
  infer(request.api, call, [&](const ModelSpec&) { return model; });
  if (const Error* error = std::get_if<Error>(&call.outcome)) throw Error(*error);
}

}  // namespace

Loader::Loader(LoaderOptions options, Observer& observer) : options_(std::move(options)), observer_(observer) {
  if (const std::optional<BatchingOptions>& batching = options_.batching) {
    batcher_ = std::make_unique<Batcher>(batching->threads > 0 ? batching->threads : available_cores(), observer);
  }
}

uint64_t Loader::estimate(const std::string& folder) { return estimate_loaded_size(folder); }

ServableHandle Loader::load(const std::string& name, int64_t version, const std::string& source) const {
  auto local = std::make_unique<LocalFolder>(source);
  const std::string folder = local->path();
  const auto model = std::make_shared<LoadedModel>(name, version, std::move(local), options_.model);
  const std::optional<BatchingOptions> batching = batching_for(folder);
  if (options_.warms_up) {
    model->compile(batching && !batching->allowed_sizes.empty() ? batching->allowed_sizes : std::vector<int64_t>{1});
    const std::string requests = join_path(folder, "assets.extra/tf_serving_warmup_requests");
    if (exists(requests)) replay_requests(model, requests);
  }
  model->report_to(observer_);
  if (batching) model->batch_with(*batcher_, *batching);
  return model;
}

std::optional<BatchingOptions> Loader::batching_for(const std::string& folder) const {
  if (options_.batching && options_.reads_batching_of_each_model) {
    for (const char* name : {"batching_params.pbtxt", "assets.extra/batching_params.pbtxt"}) {
      if (const std::string path = join_path(folder, name); exists(path)) return read_batching_options(path);
    }
  }
  return options_.batching;
}

void Loader::replay_requests(const ServableHandle& model, const std::string& path) const {
  const Clock::time_point start = Clock::now();
  int64_t count = 0;
  try {
    RecordReader reader(path);
    for (; const std::optional<std::string> record = reader.next(); ++count) {
      if (count == kMostWarmUpRecords) throw invalid_argument("There may be at most {} records", kMostWarmUpRecords);
      const LoggedRequest request = parse_prediction_log(*record);
      for (int64_t i = 0; i < options_.warm_up_repeats; ++i) replay(model, request);
    }
  } catch (const Error& error) {
    observer_.on_warm_up(model->name(), count, error.code(), Clock::now() - start);
    throw Error(error.code(), fmt::format("{}\n  in record {} of {}", error.what(), count + 1, path));
  }
  observer_.on_warm_up(model->name(), count, std::nullopt, Clock::now() - start);
}

}  // namespace tensormill::serving
