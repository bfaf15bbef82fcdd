#include "formats/summary.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/error.h"
#include "tensormill/summary.pb.h"

namespace tensormill {
namespace {

constexpr double kLargest = std::numeric_limits<double>::max();

// TensorFlow's buckets: a tenth wider each, from 1e-12 to 1e20, on both sides of zero.
const std::vector<double>& bucket_limits() {
  static const std::vector<double> limits = [] {
    std::vector<double> limits{-kLargest, 0, kLargest};
    for (double limit = 1e-12; limit < 1e20; limit *= 1.1) limits.insert(limits.end(), {-limit, limit});
    std::ranges::sort(limits);
    return limits;
  }();
  return limits;
}

}  // namespace

std::string scalar_summary(const Tensor& tags, const Tensor& values) {
  if (tags.dims() != values.dims()) {
    throw invalid_argument(
        "A scalar summary needs one value for each tag, but the tags {} have shape {} and the values {}",
        to_string(tags), to_string(tags.dims()), to_string(values.dims()));
  }
  tensorflow::Summary summary;
  for (int64_t i = 0; i < tags.size(); ++i) {
    tensorflow::Summary::Value& value = *summary.add_value();
    value.set_tag(tags.data<std::string>()[i]);
    value.set_simple_value(static_cast<float>(values.number(i)));
  }
  return summary.SerializeAsString();
}

std::string histogram_summary(const std::string& tag, const Tensor& values) {
  const std::vector<double>& limits = bucket_limits();
  std::vector<int64_t> counts(limits.size());
  double min = kLargest;
  double max = -kLargest;
  double sum = 0;
  double sum_squares = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const double x = values.number(i);
    if (!std::isfinite(x)) {
      throw invalid_argument("{} in summary histogram for: {}", std::isnan(x) ? "Nan" : "Infinity", tag);
    }
    ++counts[std::upper_bound(limits.begin(), limits.end() - 1, x) - limits.begin()];
    min = std::min(min, x);
    max = std::max(max, x);
    sum += x;
    sum_squares += x * x;
  }

  tensorflow::Summary summary;
  tensorflow::Summary::Value& value = *summary.add_value();
  value.set_tag(tag);
  tensorflow::HistogramProto& histogram = *value.mutable_histo();
  histogram.set_min(min);
  histogram.set_max(max);
  histogram.set_num(static_cast<double>(values.size()));
  histogram.set_sum(sum);
  histogram.set_sum_squares(sum_squares);
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 0 && i + 1 < counts.size() && counts[i + 1] == 0) continue;  // Empty neighbours become one.
    histogram.add_bucket_limit(limits[i]);
    histogram.add_bucket(static_cast<double>(counts[i]));
  }
  return summary.SerializeAsString();
}

std::string merge_summaries(std::span<const Tensor> summaries) {
  tensorflow::Summary merged;
  for (const Tensor& tensor : summaries) {
    for (const std::string& serialized : tensor.elements<std::string>()) {
      if (!merged.MergeFromString(serialized)) throw invalid_argument("An input is not a serialized Summary");
    }
  }
  absl::flat_hash_set<std::string> tags;
  for (const tensorflow::Summary::Value& value : merged.value()) {
    if (!value.tag().empty() && !tags.insert(value.tag()).second) {
      throw invalid_argument("Duplicate tag {} found in summary inputs", value.tag());
    }
  }
  return merged.SerializeAsString();
}

}  // namespace tensormill
