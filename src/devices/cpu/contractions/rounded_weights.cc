// Products that round their weights to bfloat16 as they arrange them.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/tensor.h"
#include "devices/cpu/contractions/algorithms.h"
#include "devices/cpu/contractions/blocking.h"

namespace tensormill::cpu {
namespace {

// With more rows, or weights that stay in a second-level cache, arithmetic bounds a product.
constexpr int64_t kMostPairedRows = 16;
constexpr int64_t kLeastPairedWeights = 32 << 10;

// As BFloat16 does, but several at a time.
void round_all(const float* from, int64_t count, float* to) {
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = std::bit_cast<uint32_t>(from[i]);
    const uint32_t nearest = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    to[i] = std::isnan(from[i]) ? std::numeric_limits<float>::quiet_NaN() : std::bit_cast<float>(nearest);
  }
}

void round_all(const uint16_t* from, int64_t count, float* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = std::bit_cast<float>(uint32_t{from[i]} << 16);
}

// Any algorithm, on float32 numbers that have been rounded.
class Rounding final : public Contraction {
 public:
  Rounding(std::unique_ptr<const Contraction> inner, const Weights& weights)
      : inner_(std::move(inner)), weights_(weights), arrangement_(inner_->arrangement()) {
    if (arrangement_.bytes == 0) arrangement_.bytes = align_up(weights.size * sizeof(float));
    arrangement_.form.insert(arrangement_.form.begin(), kRounded);
  }

  size_t scratch_bytes() const override { return inner_->scratch_bytes(); }
  const Arrangement& arrangement() const override { return arrangement_; }

  void arrange(const void* second, void* arranged) const override {
    const Tensor between = inner_->arrangement().bytes > 0 ? Tensor(DType::kFloat32, {weights_.size}) : Tensor();
    auto* const to = static_cast<float*>(between ? between.data() : arranged);
    const int64_t parts = threads_for(static_cast<double>(weights_.size), thread_count());
    parallel_for(parts, [&](int64_t part) {
      const Range own = share(weights_.size, part, parts);
      weights_.dtype == DType::kFloat32
          ? round_all(static_cast<const float*>(second) + own.begin, own.size(), to + own.begin)
          : round_all(static_cast<const uint16_t*>(second) + own.begin, own.size(), to + own.begin);
    });
    if (between) inner_->arrange(to, arranged);
  }

  void run(const void* first, const void* second, void* result, void* scratch) const override {
    inner_->run(first, second, result, scratch);
  }

 private:
  std::unique_ptr<const Contraction> inner_;
  Weights weights_;
  Arrangement arrangement_;
};

// A few rows by weights that take half the memory, and so half the time to read.
class PairedDot final : public Contraction {
 public:
  PairedDot(const ir::Dot& dot, const InstructionSet& set, const Usage& usage)
      : dot_(dot),
        set_(set),
        lanes_(set.float32.lanes),
        group_width_(2 * lanes_ * PairedProduct::kGroup),
        panel_stride_(odd_lines<uint32_t>(dot.k * lanes_)),
        panels_(ceil_div(dot.n, group_width_) * PairedProduct::kGroup),
        parts_(std::min(ceil_div(dot.n, group_width_),
                        threads_for((1 + 0.5 * dot.m) * dot.k * dot.n / lanes_, usage.threads))),
        arrangement_{panels_ * panel_stride_ * sizeof(uint32_t),
                     {dot.transpose_b ? kPairsOfTranspose : kPairs, dot.k, dot.n}} {}

  size_t scratch_bytes() const override { return 0; }
  const Arrangement& arrangement() const override { return arrangement_; }

  void arrange(const void* second, void* arranged) const override {
    const auto bits = [&](int64_t k, int64_t j) -> uint32_t {
      const int64_t index = dot_.transpose_b ? j * dot_.k + k : k * dot_.n + j;
      return j < dot_.n ? std::bit_cast<uint32_t>(static_cast<const float*>(second)[index]) : 0;
    };
    parallel_for(parts_, [&](int64_t part) {
      const Range panels = share(panels_, part, parts_);
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        uint32_t* word = static_cast<uint32_t*>(arranged) + panel * panel_stride_;
        const int64_t first = 2 * panel * lanes_;
        for (int64_t k = 0; k < dot_.k; ++k) {
          for (int64_t j = first; j < first + lanes_; ++j) *word++ = bits(k, j) >> 16 | bits(k, j + lanes_);
        }
      }
    });
  }

  void run(const void* first, const void* second, void* result, void* /*scratch*/) const override {
    parallel_for(parts_, [&](int64_t part) {
      const Range columns = share(dot_.n, part, parts_, group_width_);
      const int64_t panel = columns.begin / (2 * lanes_);
      set_.multiply_pairs({.a = {static_cast<const float*>(first), dot_.k},
                           .b = {static_cast<const uint32_t*>(second) + panel * panel_stride_, panel_stride_},
                           .c = {static_cast<float*>(result) + columns.begin, dot_.n},
                           .size = {dot_.m, columns.size(), dot_.k}});
    });
  }

 private:
  ir::Dot dot_;
  const InstructionSet& set_;
  int64_t lanes_;
  int64_t group_width_;  // In columns.
  int64_t panel_stride_;
  int64_t panels_;
  int64_t parts_;
  Arrangement arrangement_;
};

}  // namespace

std::unique_ptr<const Contraction> with_rounding(std::unique_ptr<const Contraction> contraction,
                                                 const Weights& weights) {
  return std::make_unique<Rounding>(std::move(contraction), weights);
}

std::unique_ptr<const Contraction> prepare_paired(const ir::Dot& dot, const InstructionSet& set, const Usage& usage) {
  return std::make_unique<PairedDot>(dot, set, usage);
}

bool suits_pairs(const ir::Dot& dot, const InstructionSet& set, const Usage& usage) {
  return dot.batch == 1 && (!dot.transpose_a || dot.m == 1) && dot.m * usage.slices <= kMostPairedRows &&
         dot.n >= 4 * set.float32.lanes * PairedProduct::kGroup && dot.k * dot.n >= kLeastPairedWeights;
}

}  // namespace tensormill::cpu
