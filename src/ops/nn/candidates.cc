// Samplers of classes, for losses that cannot afford to score them all.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <mutex>
#include <numeric>

#include "base/cancellation.h"
#include "base/file_system.h"
#include "ops/family.h"
#include "ops/random/philox.h"
#include "ops/random/sampling.h"

namespace tensormill::ops {
namespace {

// A distribution over [0, range) has draw(words), probability(id), and support(): how many classes it can draw.

struct Uniform {
  int64_t draw(WordStream& words) const {
    const uint64_t low = words.next();
    return static_cast<int64_t>((low | (words.next() << 32)) % range);
  }
  double probability(int64_t /*id*/) const { return 1 / static_cast<double>(range); }
  int64_t support() const { return range; }

  int64_t range;
};

// Zipf's law, for classes in order of falling frequency.
struct LogUniform {
  int64_t draw(WordStream& words) const {
    const double id = std::expm1(next_fraction<double>(words) * log_range);
    return id < static_cast<double>(range) ? static_cast<int64_t>(id) : range - 1;
  }
  double probability(int64_t id) const { return std::log1p(1 / (static_cast<double>(id) + 1)) / log_range; }
  int64_t support() const { return range; }

  int64_t range;
  double log_range = std::log1p(static_cast<double>(range));
};

// A weight for each class, in a Fenwick tree, so that both drawing and learning take logarithmic time.
class Unigrams : public Object {
 public:
  explicit Unigrams(const std::vector<double>& weights) : weights_(weights.size()), sums_(weights.size() + 1) {
    for (int64_t id = 0; id < std::ssize(weights); ++id) add(id, weights[id]);
  }

  void add(int64_t id, double weight) {
    if (weights_[id] == 0 && weight > 0) ++support_;
    weights_[id] += weight;
    total_ += weight;
    for (size_t node = id + 1; node < sums_.size(); node += node & -node) sums_[node] += weight;
  }

  int64_t draw(WordStream& words) const {
    while (true) {
      double rest = next_fraction<double>(words) * total_;
      size_t id = 0;
      for (size_t step = std::bit_floor(weights_.size()); step > 0; step /= 2) {
        if (id + step < sums_.size() && sums_[id + step] <= rest) rest -= sums_[id += step];
      }
      if (id < weights_.size() && weights_[id] > 0) return static_cast<int64_t>(id);  // Rounding may miss, rarely.
    }
  }
  double probability(int64_t id) const { return weights_[id] / total_; }
  int64_t support() const { return support_; }

  std::mutex mutex;  // Held by a sampler that learns.

 private:
  std::vector<double> weights_;
  std::vector<double> sums_;
  double total_ = 0;
  int64_t support_ = 0;
};

// The last comma-separated field of each line.
std::vector<double> read_counts(const std::string& path) {
  std::vector<double> counts;
  const std::string text = InputFile(path).read_all();
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    if (!absl::SimpleAtod(line.substr(line.rfind(',') + 1), &counts.emplace_back())) {
      throw invalid_argument("{} has a line that does not end in a count: {}", path, std::string(line));
    }
  }
  return counts;
}

std::vector<double> fixed_weights(const KernelContext& op) {
  const auto& path = op.attr<std::string>("vocab_file");
  const auto& unigrams = op.attr<std::vector<float>>("unigrams");
  if (path.empty() == unigrams.empty()) throw invalid_argument("Must provide either vocab_file or unigrams");
  const std::vector<double> counts =
      path.empty() ? std::vector<double>(unigrams.begin(), unigrams.end()) : read_counts(path);
  const int64_t range = op.attr<int64_t>("range_max");
  const int64_t reserved = op.attr<int64_t>("num_reserved_ids");
  if (reserved < 0 || reserved != range - std::ssize(counts)) {
    throw invalid_argument("range_max is {}, but there are {} reserved ids and {} counts", range, reserved,
                           counts.size());
  }
  const int64_t shards = op.attr<int64_t>("num_shards");
  const int64_t shard = op.attr<int64_t>("shard");
  if (shard < 0 || shard >= shards) throw invalid_argument("shard {} is not in [0, {})", shard, shards);

  std::vector<double> weights(range);
  for (int64_t id = reserved; id < range; ++id) {
    if (id % shards == shard) weights[id] = std::pow(counts[id - reserved], op.attr<float>("distortion"));
    if (!(weights[id] >= 0 && weights[id] <= std::numeric_limits<float>::max())) {
      throw invalid_argument("Class {} has the weight {}", id, weights[id]);
    }
  }
  return weights;
}

std::shared_ptr<Unigrams> unigrams_of(KernelContext& op, std::vector<double> (*weights)(const KernelContext&)) {
  return std::static_pointer_cast<Unigrams>(
      op.resource("unigrams of " + op.node().name(), [&] { return std::make_shared<Unigrams>(weights(op)); }));
}

void check_true_classes(const KernelContext& op, int64_t range) {
  for (const int64_t id : op.input(0).elements<const int64_t>()) {
    if (id < 0 || id >= range) throw invalid_argument("The true class {} is not in [0, {})", id, range);
  }
}

// Gives the candidates, and how often each true class and each candidate was expected among them.
template <typename Distribution>
std::vector<Tensor> sample(KernelContext& op, const Distribution& distribution) {
  constexpr int64_t kBlocksPerCandidate = 512;
  constexpr int64_t kMostMisses = 30'000'000;  // In a row.
  const int64_t range = op.attr<int64_t>("range_max");
  const int64_t count = op.attr<int64_t>("num_sampled");
  const bool is_unique = op.attr<bool>("unique");
  check_true_classes(op, range);
  if (distribution.support() < (is_unique ? count : 1)) {
    throw invalid_argument("Sampler's range is too small: it can draw {} classes", distribution.support());
  }

  const Tensor candidates(DType::kInt64, {count});
  WordStream words(op.reserve_random(count * kBlocksPerCandidate));
  absl::flat_hash_set<int64_t> seen;
  int64_t tries = 0;
  for (int64_t found = 0, misses = 0; found < count; ++tries) {
    if (op.cancellation().is_cancelled()) throw Error(op.cancellation().reason());
    const int64_t id = distribution.draw(words);
    if (!is_unique || seen.insert(id).second) {
      candidates.data<int64_t>()[found++] = id;
      misses = 0;
    } else if (++misses > kMostMisses) {
      throw invalid_argument("Only {} of {} unique classes were drawn: the others are too rare to come up in {} tries",
                             found, count, kMostMisses);
    }
  }

  const auto expected_counts = [&](const Tensor& ids) {
    Tensor counts(DType::kFloat32, ids.dims());
    std::ranges::transform(ids.elements<const int64_t>(), counts.data<float>(), [&](int64_t id) {
      const double p = distribution.probability(id);
      const auto n = static_cast<double>(tries);
      return static_cast<float>(tries == count ? p * n : -std::expm1(n * std::log1p(-p)));
    });
    return counts;
  };
  return {candidates, expected_counts(op.input(0)), expected_counts(candidates)};
}

std::vector<Tensor> sample_and_learn(KernelContext& op) {
  const auto unigrams =
      unigrams_of(op, [](const KernelContext& op) { return std::vector<double>(op.attr<int64_t>("range_max"), 1); });
  const std::scoped_lock lock(unigrams->mutex);
  std::vector<Tensor> outputs = sample(op, *unigrams);
  for (const int64_t id : op.input(0).elements<const int64_t>()) unigrams->add(id, 1);
  return outputs;
}

std::vector<Tensor> every_class(KernelContext& op) {
  check_true_classes(op, op.attr<int64_t>("num_sampled"));
  const Tensor candidates(DType::kInt64, op.output_shape(0).dims());
  std::iota(candidates.data<int64_t>(), candidates.data<int64_t>() + candidates.size(), 0);
  return {candidates, Tensor::filled(DType::kFloat32, op.input(0).dims(), 1),
          Tensor::filled(DType::kFloat32, candidates.dims(), 1)};
}

// Each true class that is also a candidate: its row, the candidate's place, and what to add to that logit.
std::vector<Tensor> accidental_hits(KernelContext& op) {
  absl::flat_hash_map<int64_t, int64_t> place_of;
  for (int64_t place = 0; const int64_t id : op.input(1).elements<const int64_t>()) place_of[id] = place++;
  const Tensor& classes = op.input(0);
  Dims rows;
  Dims places;
  for (int64_t i = 0; i < classes.size(); ++i) {
    if (const auto hit = place_of.find(classes.data<int64_t>()[i]); hit != place_of.end()) {
      rows.push_back(i / classes.dims()[1]);
      places.push_back(hit->second);
    }
  }
  return {Tensor::of_integers(DType::kInt32, rows), Tensor::of_integers(DType::kInt64, places),
          Tensor::filled(DType::kFloat32, {std::ssize(rows)}, std::numeric_limits<float>::lowest())};
}

int64_t positive_attr(const Inference& op, std::string_view name) {
  const int64_t value = op.attr<int64_t>(name);
  if (value < 1) throw invalid_argument("{} must be at least 1, but is {}", name, value);
  return value;
}

Shape true_classes(const Inference& op) { return merge(op.input(0), {kUnknown, positive_attr(op, "num_true")}); }

void define_ops(OpRegistry& registry) {
  const auto sampler = [&](const std::string& name, bool has_range = true) -> OpDef& {
    OpDef& op = random_op(registry, name + "CandidateSampler")
                    .input("true_classes: int64")
                    .output("sampled_candidates: int64")
                    .output("true_expected_count: float32")
                    .output("sampled_expected_count: float32")
                    .attr("num_true: int")
                    .attr("num_sampled: int")
                    .attr("unique: bool")
                    .shape([has_range](const Inference& op) {
                      if (has_range) positive_attr(op, "range_max");
                      const Shape candidates{positive_attr(op, "num_sampled")};
                      return std::vector{candidates, true_classes(op), candidates};
                    });
    return has_range ? op.attr("range_max: int") : op;
  };
  sampler("All", false).kernel(every_class);
  sampler("Uniform").kernel([](KernelContext& op) { return sample(op, Uniform{op.attr<int64_t>("range_max")}); });
  sampler("LogUniform").kernel([](KernelContext& op) { return sample(op, LogUniform{op.attr<int64_t>("range_max")}); });
  sampler("LearnedUnigram").kernel(sample_and_learn);
  sampler("FixedUnigram")
      .attr("vocab_file: string", "")
      .attr("distortion: float", 1.0)
      .attr("num_reserved_ids: int", int64_t{0})
      .attr("num_shards: int", int64_t{1})
      .attr("shard: int", int64_t{0})
      .attr("unigrams: list(float)", std::vector<float>())
      .kernel([](KernelContext& op) { return sample(op, *unigrams_of(op, fixed_weights)); });

  registry.op("ComputeAccidentalHits")
      .input("true_classes: int64")
      .input("sampled_candidates: int64")
      .output("indices: int32")
      .output("ids: int64")
      .output("weights: float32")
      .attr("num_true: int")
      .attr("seed: int", int64_t{0})
      .attr("seed2: int", int64_t{0})
      .shape([](const Inference& op) {
        true_classes(op);
        op.input(1).with_rank(1);
        return std::vector(3, Shape{kUnknown});
      })
      .kernel(accidental_hits)
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
