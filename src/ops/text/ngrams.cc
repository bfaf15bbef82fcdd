// Joining runs of neighbouring words in each row of a ragged tensor.
#include "ops/ragged/splits.h"
#include "ops/text/elements.h"

namespace tensormill::ops {
namespace {

constexpr int64_t kWidestNGram = 1024;

// The words from `first`, which like the end may lie in the padding on either side.
std::string ngram(const OpContext& op, std::span<const std::string> words, int64_t first, int64_t width) {
  const auto& separator = op.attr<std::string>("separator");
  std::string text;
  for (int64_t i = first; i < first + width; ++i) {
    if (i > first) text += separator;
    text += i >= 0 && i < std::ssize(words) ? words[i] : op.attr<std::string>(i < 0 ? "left_pad" : "right_pad");
  }
  return text;
}

std::vector<Tensor> ngrams(KernelContext& op) {
  const Dims splits = checked_splits(op.input(1), op.input(0).size());
  const int64_t asked = op.attr<int64_t>("pad_width");  // If negative, as much as leaves one word in each n-gram.
  std::vector<std::string> texts;
  Dims ends{0};
  for (size_t row = 1; row < splits.size(); ++row) {
    const auto words = strings_of(op.input(0)).subspan(splits[row - 1], splits[row] - splits[row - 1]);
    for (const int64_t width : op.attr<Dims>("ngram_widths")) {
      const int64_t padding = asked < 0 ? width - 1 : std::min(asked, width - 1);
      // As in TensorFlow, an empty row has n-grams of padding only if another row has words.
      for (int64_t first = -padding; first + width <= std::ssize(words) + padding && splits.back() > 0; ++first) {
        texts.push_back(ngram(op, words, first, width));
      }
    }
    if (std::ssize(texts) == ends.back() && !words.empty() && op.attr<bool>("preserve_short_sequences")) {
      const int64_t padding = std::max<int64_t>(asked, 0);
      texts.push_back(ngram(op, words, -padding, std::ssize(words) + 2 * padding));
    }
    ends.push_back(std::ssize(texts));
  }
  const Tensor values(DType::kString, {std::ssize(texts)});
  std::ranges::move(texts, values.data<std::string>());
  return {values, Tensor::of_integers(op.attr<DType>("Tsplits"), ends)};
}

void define_ops(OpRegistry& registry) {
  registry.op("StringNGrams")
      .input("data: string")
      .input("data_splits: Tsplits")
      .output("ngrams: string")
      .output("ngrams_splits: Tsplits")
      .attr("separator: string")
      .attr("ngram_widths: list(int)")
      .attr("left_pad: string")
      .attr("right_pad: string")
      .attr("pad_width: int")
      .attr("preserve_short_sequences: bool")
      .attr("Tsplits", kIndexTypes, DType::kInt64)
      .shape([](const Inference& op) {
        const auto is_valid = [](int64_t width) { return width >= 1 && width <= kWidestNGram; };
        if (!std::ranges::all_of(op.attr<Dims>("ngram_widths"), is_valid) ||
            op.attr<int64_t>("pad_width") > kWidestNGram)
          throw invalid_argument("ngram_widths must be in [1, {0}], and pad_width at most {0}", kWidestNGram);
        op.input(0).with_rank(1);
        return std::vector{Shape{kUnknown}, op.input(1).with_rank(1)};
      })
      .kernel(ngrams)
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
