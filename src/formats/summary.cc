#include "formats/summary.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/error.h"
#include "formats/media/images.h"
#include "formats/media/wav.h"
#include "formats/messages.h"
#include "formats/tensor_proto.h"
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

// Calls add(value, item) for the first few items of a batch.
template <typename Add>
std::string summarize_batch(const std::string& tag, const Tensor& batch, int64_t most, Add add) {
  tensorflow::Summary summary;
  for (int64_t i = 0; i < std::min(most, batch.dims()[0]); ++i) {
    const Tensor item(batch.dtype(), Dims(batch.dims().begin() + 1, batch.dims().end()));
    copy_elements(batch, i * item.size(), item, 0, item.size());
    tensorflow::Summary::Value& value = *summary.add_value();
    value.set_tag(most == 1 ? tag : fmt::format("{}/{}", tag, i));
    add(value, item);
  }
  return serialize_message(summary, MessageForm::kBinary);
}

// Zero stays black if no value is negative, and becomes mid-grey otherwise.
Tensor displayable(const Tensor& image, const Tensor& bad_color) {
  if (image.dtype() == DType::kUInt8) return image;
  const int64_t channels = image.dims()[2];
  std::vector<bool> is_bad(image.size() / channels);
  for (int64_t i = 0; i < image.size(); ++i) {
    if (!std::isfinite(image.number(i))) is_bad[i / channels] = true;
  }
  double least = 0;
  double reach = 0;
  for (int64_t i = 0; i < image.size(); ++i) {
    if (is_bad[i / channels]) continue;
    least = std::min(least, image.number(i));
    reach = std::max(reach, std::abs(image.number(i)));
  }
  const float scale = reach < 1e-6 ? 0 : (least < 0 ? 127.0F : 255.0F) / static_cast<float>(reach);
  const Tensor pixels(DType::kUInt8, image.dims());
  for (int64_t i = 0; i < image.size(); ++i) {
    const float level = static_cast<float>(image.number(i)) * scale + (least < 0 ? 128.0F : 0.0F);
    pixels.data<uint8_t>()[i] = static_cast<uint8_t>(is_bad[i / channels] ? bad_color.number(i % channels) : level);
  }
  return pixels;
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
  return serialize_message(summary, MessageForm::kBinary);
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
  return serialize_message(summary, MessageForm::kBinary);
}

std::string image_summary(const std::string& tag, const Tensor& images, int64_t most, const Tensor& bad_color) {
  const int64_t channels = images.rank() == 4 ? images.dims()[3] : 0;
  if (channels == 0 || channels == 2 || channels > std::min<int64_t>(bad_color.size(), 4)) {
    throw invalid_argument("Images must be 4-D with 1, 3 or 4 channels, not of shape {}", to_string(images.dims()));
  }
  return summarize_batch(tag + "/image", images, most, [&](tensorflow::Summary::Value& value, const Tensor& image) {
    tensorflow::Summary::Image& entry = *value.mutable_image();
    entry.set_encoded_image_string(encode_png(displayable(image, bad_color)));
    entry.set_height(static_cast<int32_t>(image.dims()[0]));
    entry.set_width(static_cast<int32_t>(image.dims()[1]));
    entry.set_colorspace(static_cast<int32_t>(channels));
  });
}

std::string audio_summary(const std::string& tag, const Tensor& clips, int64_t most, float sample_rate) {
  if (clips.rank() != 2 && clips.rank() != 3)
    throw invalid_argument("Sound must be 2-D or 3-D, not of shape {}", to_string(clips.dims()));
  if (!(sample_rate > 0 && sample_rate < 1e9))
    throw invalid_argument("The sample rate {} is out of range", sample_rate);
  const Dims dims{clips.dims()[1], clips.rank() == 3 ? clips.dims()[2] : 1};
  return summarize_batch(tag + "/audio", clips, most, [&](tensorflow::Summary::Value& value, const Tensor& clip) {
    tensorflow::Summary::Audio& entry = *value.mutable_audio();
    entry.set_encoded_audio_string(
        encode_wav({clip.reshaped(dims), std::max(1, static_cast<int32_t>(std::lrint(sample_rate)))}));
    entry.set_content_type("audio/wav");
    entry.set_sample_rate(sample_rate);
    entry.set_length_frames(dims[0]);
    entry.set_num_channels(dims[1]);
  });
}

std::string tensor_summary(const std::string& tag, const Tensor& tensor, const std::string& metadata) {
  tensorflow::Summary summary;
  tensorflow::Summary::Value& value = *summary.add_value();
  value.set_tag(tag);
  to_proto(tensor, *value.mutable_tensor());
  if (!value.mutable_metadata()->ParseFromString(metadata)) throw invalid_argument("The summary's metadata is damaged");
  return serialize_message(summary, MessageForm::kBinary);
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
  return serialize_message(merged, MessageForm::kBinary);
}

}  // namespace tensormill
