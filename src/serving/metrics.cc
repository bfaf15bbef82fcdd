#include "serving/metrics.h"

#include <absl/status/status.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace tensormill::serving {
namespace {

using Labels = std::array<std::string_view, 3>;

std::vector<double> geometric_bounds(double first, double growth, int count) {
  std::vector<double> bounds{first};
  while (bounds.size() < count) bounds.push_back(bounds.back() * growth);
  return bounds;
}

// A counter, or with bounds a histogram, for each combination of its labels' values. A model's name comes first.
class Metric {
 public:
  Metric(std::string_view name, Labels keys, std::vector<double> bounds = {})
      : name_(name), keys_(keys), bounds_(std::move(bounds)) {}

  std::string_view name() const { return name_; }

  void add(Labels labels, int64_t amount = 1) {
    const size_t bucket = std::ranges::lower_bound(bounds_, static_cast<double>(amount)) - bounds_.begin();
    const std::lock_guard lock(mutex_);
    Series& series = series_for(labels);
    series.sum += amount;
    ++series.buckets[bucket];
  }

  int64_t total() const {
    const std::lock_guard lock(mutex_);
    int64_t total = 0;
    for (const auto& [labels, series] : series_) total += series->sum;
    return total;
  }

  void print(std::string& out) const {
    const std::string name = absl::StrReplaceAll(std::string(name_), {{"/", ":"}});
    out += fmt::format("# TYPE {} {}\n", name, bounds_.empty() ? "counter" : "histogram");
    const std::lock_guard lock(mutex_);
    for (const auto& [values, series] : series_) {
      const std::string labels = printed(values);
      if (bounds_.empty()) {
        out += fmt::format("{}{{{}}} {}\n", name, labels, series->sum);
        continue;
      }
      int64_t count = 0;
      for (size_t i = 0; i <= bounds_.size(); ++i) {
        const std::string bound = i < bounds_.size() ? fmt::format("{:g}", bounds_[i]) : "+Inf";
        count += series->buckets[i];
        out += fmt::format("{}_bucket{{{}{}le=\"{}\"}} {}\n", name, labels, labels.empty() ? "" : ",", bound, count);
      }
      out += fmt::format("{0}_sum{{{1}}} {2}\n{0}_count{{{1}}} {3}\n", name, labels, series->sum, count);
    }
  }

 private:
  struct Series {
    std::array<std::string, 3> labels;  // Which its key views.
    std::vector<int64_t> buckets;
    int64_t sum = 0;
  };

  Series& series_for(Labels labels) {
    if (series_.size() >= kMaxSeries && !series_.contains(labels)) labels[0] = {};
    if (const auto found = series_.find(labels); found != series_.end()) return *found->second;
    auto series = std::make_unique<Series>();
    for (size_t i = 0; i < labels.size(); ++i) labels[i] = series->labels[i] = labels[i];
    series->buckets.resize(bounds_.size() + 1);
    return *(series_[labels] = std::move(series));
  }

  std::string printed(const Labels& values) const {
    std::string text;
    for (size_t i = 0; i < keys_.size() && !keys_[i].empty(); ++i) {
      const auto value = absl::StrReplaceAll(std::string(values[i]), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
      text += fmt::format("{}{}=\"{}\"", i == 0 ? "" : ",", keys_[i], value);
    }
    return text;
  }

  std::string_view name_;
  Labels keys_;
  std::vector<double> bounds_;
  mutable std::mutex mutex_;
  std::map<Labels, std::unique_ptr<Series>> series_;
};

int64_t microseconds(Duration time) { return std::chrono::duration_cast<std::chrono::microseconds>(time).count(); }

// TensorFlow's codes are Abseil's.
std::string code_name(Failure failure) {
  return absl::StatusCodeToString(failure ? static_cast<absl::StatusCode>(*failure) : absl::StatusCode::kOk);
}

std::string_view api_name(Api api, Entrypoint entrypoint = Entrypoint::kGrpc) {
  constexpr std::string_view kMethods[] = {"Predict", "Classify", "Regress", "MultiInference"};
  constexpr std::string_view kVerbs[] = {"predict", "classify", "regress", "multi_inference"};
  return (entrypoint == Entrypoint::kGrpc ? kMethods : kVerbs)[static_cast<int>(api)];
}

class ServerMetrics final : public Metrics {
 public:
  void on_request(std::string_view model, Api api, Entrypoint entrypoint, Failure failure, Duration latency) override {
    requests_.add({model, code_name(failure)});
    if (failure) return;
    request_latency_.add({model, api_name(api, entrypoint), entrypoint == Entrypoint::kGrpc ? "GRPC" : "REST"},
                         microseconds(latency));
  }

  void on_run(std::string_view model, Api api, Duration latency) override {
    runtime_latency_.add({model, api_name(api), "TF1"}, microseconds(latency));
  }

  void on_examples(std::string_view model, int64_t count) override {
    example_counts_.add({model}, count);
    examples_.add({model}, count);
  }

  void on_dequeue(Duration waited) override { queuing_latency_.add({"shared_batch_threads"}, microseconds(waited)); }

  void on_batch(int64_t rows) override {
    batches_.add({});
    batch_sizes_.add({}, rows);
  }

  void on_load(std::string_view model, Failure failure, Duration latency) override {
    loads_.add({model, failure ? "fail" : "success"});
    load_latency_.add({model}, microseconds(latency));
  }

  void on_warm_up(std::string_view model, int64_t records, Failure failure, Duration latency) override {
    warm_up_latency_.add({model, code_name(failure)}, microseconds(latency));
    warm_up_records_.add({model, code_name(failure)}, records);
  }

  int64_t counter_total(std::string_view name) const override {
    const auto found = std::ranges::find(counters_, name, &Metric::name);
    return found == counters_.end() ? 0 : (*found)->total();
  }

  std::string prometheus_text() const override {
    std::string text;
    for (const Metric* metric : counters_) metric->print(text);
    for (const Metric* metric : histograms_) metric->print(text);
    return text;
  }

 private:
  const std::vector<double> latencies_ = geometric_bounds(10, 1.8, 33);
  const std::vector<double> sizes_ = geometric_bounds(1, 2, 15);

  Metric requests_{"/tensorflow/serving/request_count", {"model_name", "status"}};
  Metric examples_{"/tensorflow/serving/request_example_count_total", {"model"}};
  Metric batches_{"/tensorflow/serving/batching_session/wrapped_run_count", {}};
  Metric loads_{"/tensorflow/cc/saved_model/load_attempt_count", {"model_path", "status"}};
  Metric load_latency_{"/tensorflow/cc/saved_model/load_latency", {"model_path"}};
  Metric warm_up_records_{"/tensorflow/serving/model_warmup_records_read", {"model_path", "status"}};
  const std::array<const Metric*, 6> counters_{&requests_, &examples_,     &batches_,
                                               &loads_,    &load_latency_, &warm_up_records_};

  Metric request_latency_{"/tensorflow/serving/request_latency", {"model_name", "API", "entrypoint"}, latencies_};
  Metric runtime_latency_{"/tensorflow/serving/runtime_latency", {"model_name", "API", "runtime"}, latencies_};
  Metric example_counts_{"/tensorflow/serving/request_example_counts", {"model"}, sizes_};
  Metric warm_up_latency_{"/tensorflow/serving/model_warmup_latency", {"model_path", "status"}, latencies_};
  Metric queuing_latency_{
      "/tensorflow/serving/batching_session/queuing_latency", {"thread_pool_name"}, geometric_bounds(100, 1.2, 52)};
  Metric batch_sizes_{"/tensorflow/serving/batching_session/batch_size", {}, sizes_};
  const std::array<const Metric*, 6> histograms_{&request_latency_, &runtime_latency_, &example_counts_,
                                                 &warm_up_latency_, &queuing_latency_, &batch_sizes_};
};

}  // namespace

std::unique_ptr<Metrics> make_metrics() { return std::make_unique<ServerMetrics>(); }

}  // namespace tensormill::serving
