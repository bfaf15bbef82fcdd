// Connectionist temporal classification, from Graves et al. Logits are [time, batch, classes], and the last class is
// the blank. The kernels compute with logarithms of probabilities, in float64.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel_ranges.h"
#include "base/thread_pool.h"
#include "ops/math/elementwise.h"

namespace tensormill::ops {
namespace {

using Labels = std::vector<int64_t>;

constexpr double kImpossible = -kInfinity;

double log_add(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kImpossible ? a : a + std::log1p(std::exp(b - a));
}

// An op's logits, which are its first input, and the length of each sequence, which is its last.
class Frames {
 public:
  explicit Frames(const KernelContext& op) : logits_(op.input(0)), lengths_(op.inputs().back().integers()) {
    for (const int64_t length : lengths_) {
      if (length < 0 || length > logits_.dims()[0]) {
        throw invalid_argument("sequence_length {} is not in [0, {}]", length, logits_.dims()[0]);
      }
    }
  }

  int64_t batch() const { return logits_.dims()[1]; }
  int64_t classes() const { return logits_.dims()[2]; }
  int64_t blank() const { return classes() - 1; }
  int64_t length(int64_t sequence) const { return lengths_[sequence]; }
  int64_t start(int64_t sequence, int64_t time) const { return (time * batch() + sequence) * classes(); }

  std::span<const float> logits(int64_t sequence, int64_t time) const {
    return logits_.elements<const float>().subspan(start(sequence, time), classes());
  }

  std::vector<double> log_probabilities(int64_t sequence, int64_t time) const {
    const std::span<const float> given = logits(sequence, time);
    std::vector<double> result(given.begin(), given.end());
    const double greatest = std::ranges::max(result);
    double total = 0;
    for (const double logit : result) total += std::exp(logit - greatest);
    const double normalizer = greatest + std::log(total);
    for (double& logit : result) logit -= normalizer;
    return result;
  }

 private:
  const Tensor& logits_;
  Dims lengths_;
};

// The labels of each sequence. Classes from the blank on may pad the end of one.
std::vector<Labels> read_labels(const KernelContext& op, const Frames& frames) {
  const auto* indices = op.input(1).data<int64_t>();
  const bool collapses = op.attr<bool>("preprocess_collapse_repeated");
  std::vector<Labels> labels(frames.batch());
  std::vector<bool> has_ended(frames.batch());
  for (int64_t i = 0; i < op.input(2).size(); ++i) {
    const int64_t sequence = indices[2 * i];
    const int64_t label = op.input(2).data<int32_t>()[i];
    if (sequence < 0 || sequence >= frames.batch() || indices[2 * i + 1] < 0) {
      throw invalid_argument("labels_indices[{}] = [{}, {}] is out of bounds", i, sequence, indices[2 * i + 1]);
    }
    if (i > 0 && std::pair(sequence, indices[2 * i + 1]) <= std::pair(indices[2 * i - 2], indices[2 * i - 1])) {
      throw invalid_argument("labels_indices[{}] is out of order", i);
    }
    if (label >= frames.blank()) {
      has_ended[sequence] = true;
    } else if (label < 0 || has_ended[sequence]) {
      throw invalid_argument("The labels of sequence {} must be in [0, {}): class {} is the blank", sequence,
                             frames.blank(), frames.blank());
    } else if (!collapses || labels[sequence].empty() || labels[sequence].back() != label) {
      labels[sequence].push_back(label);
    }
  }
  return labels;
}

// The forward-backward algorithm, over the labels with a blank around each. Gives the loss, and writes its gradient.
double align(const Frames& frames, int64_t sequence, const Labels& labels, bool merges, float* gradient) {
  const int64_t length = frames.length(sequence);
  const int64_t states = 2 * std::ssize(labels) + 1;
  const auto class_of = [&](int64_t state) { return state % 2 == 0 ? frames.blank() : labels[state / 2]; };
  const auto can_move = [&](int64_t from, int64_t to) {
    if (from < 0 || to >= states) return false;
    if (to == from) return merges || to % 2 == 0;
    return to == from + 1 || (to % 2 == 1 && !(merges && class_of(from) == class_of(to)));
  };

  // Row t + 1 is the probability of reaching each state at time t. Before that, everything is in the first blank.
  std::vector<std::vector<double>> emissions;
  std::vector forward(length + 1, std::vector(states, kImpossible));
  forward[0][0] = 0;
  for (int64_t time = 0; time < length; ++time) {
    emissions.push_back(frames.log_probabilities(sequence, time));
    for (int64_t to = 0; to < states; ++to) {
      double total = kImpossible;
      for (int64_t from = to - 2; from <= to; ++from) {
        if (can_move(from, to)) total = log_add(total, forward[time][from]);
      }
      forward[time + 1][to] = total + emissions[time][class_of(to)];
    }
  }
  const double likelihood = log_add(forward[length].back(), states > 1 ? forward[length][states - 2] : kImpossible);

  std::vector backward(states, kImpossible);
  std::fill(backward.end() - std::min<int64_t>(states, 2), backward.end(), 0);
  std::vector<double> slopes(frames.classes());
  for (int64_t time = length - 1; time >= 0; --time) {
    std::ranges::transform(emissions[time], slopes.begin(), [](double x) { return std::exp(x); });
    for (int64_t state = 0; state < states && likelihood != kImpossible; ++state) {
      slopes[class_of(state)] -= std::exp(forward[time + 1][state] + backward[state] - likelihood);
    }
    std::ranges::copy(slopes, gradient + frames.start(sequence, time));
    for (int64_t from = 0; from < states; ++from) {
      double total = kImpossible;
      for (int64_t to = from; to <= from + 2; ++to) {
        if (can_move(from, to)) total = log_add(total, backward[to] + emissions[time][class_of(to)]);
      }
      backward[from] = total;
    }
  }
  return -likelihood;
}

std::vector<Tensor> loss(KernelContext& op) {
  const Frames frames(op);
  const std::vector<Labels> labels = read_labels(op, frames);
  const Tensor losses = Tensor::filled(DType::kFloat32, {frames.batch()}, 0);
  const Tensor gradient = Tensor::filled(DType::kFloat32, op.input(0).dims(), 0);
  parallel_for(frames.batch(), [&](int64_t i) {
    if (frames.length(i) == 0) return;
    if (frames.length(i) < std::ssize(labels[i])) {
      if (op.attr<bool>("ignore_longer_outputs_than_inputs")) return;
      throw invalid_argument(
          "Not enough time for target transition sequence {} (required: {}, available: {}). Set "
          "ignore_longer_outputs_than_inputs to skip it",
          i, labels[i].size(), frames.length(i));
    }
    const bool merges = op.attr<bool>("ctc_merge_repeated");
    losses.data<float>()[i] = static_cast<float>(align(frames, i, labels[i], merges, gradient.data<float>()));
  });
  return {losses, gradient};
}

// The outputs of a decoder, from each sequence's labels in each of its paths: the indices of every path, then the
// values, then the shapes, then the scores.
std::vector<Tensor> decoded(const std::vector<std::vector<Labels>>& paths, const Tensor& scores) {
  std::vector<Tensor> outputs(3 * paths.size() + 1, scores);
  for (size_t path = 0; path < paths.size(); ++path) {
    Dims indices;
    Dims values;
    Dims shape{0, 0};
    for (const Labels& labels : paths[path]) {
      for (int64_t place = 0; place < std::ssize(labels); ++place) {
        indices.push_back(shape[0]);
        indices.push_back(place);
      }
      values.insert(values.end(), labels.begin(), labels.end());
      shape = {shape[0] + 1, std::max(shape[1], std::ssize(labels))};
    }
    outputs[path] = Tensor::of_integers(DType::kInt64, indices).reshaped({std::ssize(values), 2});
    outputs[path + paths.size()] = Tensor::of_integers(DType::kInt64, values);
    outputs[path + 2 * paths.size()] = Tensor::of_integers(DType::kInt64, shape);
  }
  return outputs;
}

// As std::max_element finds it, but with no branch to mispredict.
int64_t place_of_largest(std::span<const float> logits) {
  float largest = logits.front();
  int64_t place = 0;
  for (int64_t i = 1; i < std::ssize(logits); ++i) {
    place += (i - place) & -static_cast<int64_t>(largest < logits[i]);
    largest = std::max(largest, logits[i]);
  }
  return place;
}

std::vector<Tensor> decode_greedily(KernelContext& op) {
  const Frames frames(op);
  const bool merges = op.attr<bool>("merge_repeated");
  std::vector<Labels> path(frames.batch());
  const Tensor scores = Tensor::filled(DType::kFloat32, {frames.batch(), 1}, 0);
  constexpr int64_t kLeastLogitsOfTask = 16384;
  parallel_ranges(frames.batch(), kLeastLogitsOfTask * frames.batch() / (1 + op.input(0).size()),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t i = begin; i < end; ++i) {
                      Labels labels;
                      float score = 0;
                      for (int64_t time = 0, previous = -1; time < frames.length(i); ++time) {
                        const std::span<const float> logits = frames.logits(i, time);
                        const int64_t best = place_of_largest(logits);
                        score -= logits[best];
                        if (best != frames.blank() && !(merges && best == previous)) labels.push_back(best);
                        previous = best;
                      }
                      path[i] = std::move(labels);
                      scores.data<float>()[i] = score;
                    }
                  });
  return decoded({path}, scores);
}

// Keeps the likeliest labellings of the frames so far. Each is a node of a tree of prefixes.
class BeamSearch {
 public:
  explicit BeamSearch(int64_t width) : width_(width) {}

  void advance(const std::vector<double>& emissions) {
    const int64_t blank = std::ssize(emissions) - 1;
    const auto extension = [&](const Entry& parent, int64_t label) {
      return emissions[label] + (parent.prefix.second == label ? parent.after_blank : parent.total);
    };
    absl::flat_hash_map<int64_t, const Entry*> by_node;
    absl::flat_hash_set<Prefix> kept;
    for (const Entry& entry : beam_) {
      by_node[entry.node] = &entry;
      kept.insert(entry.prefix);
    }

    // A heap, with the least likely on top.
    std::vector<Entry> next;
    const auto offer = [&](Prefix prefix, double after_blank, double after_label) {
      const double total = log_add(after_blank, after_label);
      if (!(total > (std::ssize(next) < width_ ? kImpossible : next.front().total))) return;
      next.push_back({prefix, 0, after_blank, after_label, total});
      std::ranges::push_heap(next, std::greater(), &Entry::total);
      if (std::ssize(next) <= width_) return;
      std::ranges::pop_heap(next, std::greater(), &Entry::total);
      next.pop_back();
    };
    for (const Entry& entry : beam_) {
      const auto [parent, label] = entry.prefix;
      double after_label = entry.node == 0 ? kImpossible : entry.after_label + emissions[label];
      if (by_node.contains(parent)) after_label = log_add(after_label, extension(*by_node[parent], label));
      offer(entry.prefix, entry.total + emissions[blank], after_label);
    }
    for (const Entry& entry : beam_) {
      for (int64_t label = 0; label < blank; ++label) {
        if (!kept.contains({entry.node, label})) offer({entry.node, label}, kImpossible, extension(entry, label));
      }
    }

    std::ranges::sort_heap(next, std::greater(), &Entry::total);
    for (Entry& entry : next) {
      entry.node = node_of_.try_emplace(entry.prefix, std::ssize(nodes_)).first->second;
      if (entry.node == std::ssize(nodes_)) nodes_.push_back(entry.prefix);
    }
    beam_ = std::move(next);
  }

  // Beyond the labellings that are possible, the labels are none.
  double score(int64_t rank) const { return rank < std::ssize(beam_) ? beam_[rank].total : kImpossible; }
  Labels labels(int64_t rank) const {
    Labels result;
    for (int64_t node = rank < std::ssize(beam_) ? beam_[rank].node : 0; node != 0; node = nodes_[node].first) {
      result.push_back(nodes_[node].second);
    }
    std::ranges::reverse(result);
    return result;
  }

 private:
  using Prefix = std::pair<int64_t, int64_t>;  // The node of all labels but the last, and the last.
  static constexpr Prefix kEmpty{-1, -1};

  struct Entry {
    Prefix prefix;
    int64_t node;
    double after_blank;  // The probability of the alignments that end in a blank.
    double after_label;
    double total;
  };

  int64_t width_;
  std::vector<Prefix> nodes_{kEmpty};
  absl::flat_hash_map<Prefix, int64_t> node_of_{{kEmpty, 0}};
  std::vector<Entry> beam_{{kEmpty, 0, 0, kImpossible, 0}};  // The likeliest first.
};

std::vector<Tensor> decode_with_beam(KernelContext& op) {
  const Frames frames(op);
  const int64_t count = op.attr<int64_t>("top_paths");
  std::vector paths(count, std::vector<Labels>(frames.batch()));
  const Tensor scores(DType::kFloat32, {frames.batch(), count});
  parallel_for(frames.batch(), [&](int64_t i) {
    BeamSearch search(op.attr<int64_t>("beam_width"));
    for (int64_t time = 0; time < frames.length(i); ++time) search.advance(frames.log_probabilities(i, time));
    for (int64_t rank = 0; rank < count; ++rank) {
      Labels& labels = paths[rank][i] = search.labels(rank);
      if (op.attr<bool>("merge_repeated")) labels.erase(std::ranges::unique(labels).begin(), labels.end());
      scores.data<float>()[i * count + rank] = static_cast<float>(search.score(rank));
    }
  });
  return decoded(paths, scores);
}

Shape logits_shape(const Inference& op) {
  Shape logits = merge(op.input(0), {kUnknown, op.inputs().back().with_rank(1)[0], kUnknown});
  if (logits[2] == 0) throw invalid_argument("There must be at least one class, for the blank");
  return logits;
}

std::vector<Shape> decoded_shapes(const Inference& op, int64_t paths) {
  std::vector<Shape> shapes;
  for (const Shape& part : {Shape{kUnknown, 2}, Shape{kUnknown}, Shape{2}}) shapes.insert(shapes.end(), paths, part);
  shapes.push_back({logits_shape(op)[1], paths});
  return shapes;
}

void define_ops(OpRegistry& registry) {
  registry.op("CTCLoss")
      .input("inputs: float32")
      .input("labels_indices: int64")
      .input("labels_values: int32")
      .input("sequence_length: int32")
      .output("loss: float32")
      .output("gradient: float32")
      .attr("preprocess_collapse_repeated: bool", false)
      .attr("ctc_merge_repeated: bool", true)
      .attr("ignore_longer_outputs_than_inputs: bool", false)
      .shape([](const Inference& op) {
        merge(op.input(1), {op.input(2).with_rank(1)[0], 2});
        const Shape logits = logits_shape(op);
        return std::vector{Shape{logits[1]}, logits};
      })
      .kernel(loss)
      .gradient([](Backprop& op) {
        if (op.raw_grad(1)) throw unimplemented("CTCLoss has no second derivative");
        return apply("ExpandDims", {op.grad(), int_scalar(op.graph(), -1)}) * op.output(1);
      });

  const auto decoder = [&](const std::string& name, const std::string& type) -> OpDef& {
    return registry.op(name)
        .input("inputs: float32")
        .input("sequence_length: int32")
        .output("decoded_indices: " + type)
        .output("decoded_values: " + type)
        .output("decoded_shape: " + type)
        .output("log_probability: float32")
        .no_gradient();
  };
  decoder("CTCGreedyDecoder", "int64")
      .attr("merge_repeated: bool", false)
      .shape([](const Inference& op) { return decoded_shapes(op, 1); })
      .kernel(decode_greedily);

  decoder("CTCBeamSearchDecoder", "top_paths * int64")
      .attr("beam_width: int")
      .attr("top_paths: int")
      .attr("merge_repeated: bool", true)
      .shape([](const Inference& op) {
        const int64_t paths = op.attr<int64_t>("top_paths");
        if (paths < 1 || paths > op.attr<int64_t>("beam_width")) {
          throw invalid_argument("top_paths must be from 1 to beam_width, but is {}", paths);
        }
        return decoded_shapes(op, paths);
      })
      .kernel(decode_with_beam);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
