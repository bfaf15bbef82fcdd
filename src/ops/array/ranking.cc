#include "ops/array/ranking.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <type_traits>
#include <vector>

#include "base/thread_pool.h"
#include "ops/array/rows.h"
#include "ops/array/stages.h"

namespace tensormill::ops {
namespace {

constexpr int64_t kElementsOfTask = 1 << 13;
constexpr int64_t kMostKeptInOrder = 8;
constexpr int64_t kBlock = 16;  // Elements that are tested against the bar at once.

// Ranks rows of T, one at a time. An item is one integer that orders as its element ranks: a key, and then a place.
template <typename T>
class Ranker {
 public:
  explicit Ranker(int64_t length) : length_(length) {}

  void find_greatest(const T* row, int64_t k) {
    if (k <= kMostKeptInOrder) return keep_in_order(row, k);
    if (4 * k >= length_) {
      take_first(row, length_);
      if (length_ >= kShortestRadixSort) return radix_sort();
    } else {
      keep_candidates(row, k);
    }
    if (std::ssize(items_) > k) cut_to(k);
    std::ranges::sort(items_, std::greater());
  }

  void find_rank(const T* row, int64_t rank) {
    take_first(row, length_);
    cut_to(rank + 1);
  }

  int64_t place_at(int64_t rank) const { return static_cast<uint32_t>(~items_[rank]); }

 private:
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  using Item = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;

  static constexpr int kKeyBits = 8 * sizeof(Key);
  static constexpr Key kMiddle = Key{1} << (kKeyBits - 1);
  static constexpr int64_t kShortestRadixSort = 12 * sizeof(Key);

  static Key key_of(T x) {
    if constexpr (std::is_floating_point_v<T>) {
      const auto magnitude = std::bit_cast<Key>(std::abs(x));
      const Key negative = -(std::bit_cast<Key>(x) >> (kKeyBits - 1));
      return std::isnan(x) ? ~Key{0} : kMiddle + ((magnitude ^ negative) - negative);
    }
    return std::bit_cast<Key>(x) ^ (std::is_signed_v<T> ? kMiddle : 0);
  }

  static Item item_at(const T* row, int64_t place) {
    return Item{key_of(row[place])} << kKeyBits | static_cast<uint32_t>(~place);
  }

  void take_first(const T* row, int64_t count) {
    items_.resize(count);
    for (int64_t place = 0; place < count; ++place) items_[place] = item_at(row, place);
  }

  // Keeps the k greatest items, with the least of them last.
  void cut_to(int64_t k) {
    std::nth_element(items_.begin(), items_.begin() + k - 1, items_.end(), std::greater());
    items_.resize(k);
  }

  // Offers the items from `first` on that are above the k-th. Soon few are, and whole blocks are passed over in
  // vectors.
  void scan(const T* row, int64_t first, int64_t k, const auto& offer) {
    while (first < length_) {
      const T bar = row[place_at(k - 1)];
      for (; first + kBlock <= length_; first += kBlock) {
        int below = 0;
        for (int64_t i = 0; i < kBlock; ++i) below += row[first + i] <= bar ? 1 : 0;
        if (below < kBlock) break;
      }
      for (const int64_t end = std::min(first + kBlock, length_); first < end; ++first) {
        if (const Item item = item_at(row, first); item > items_[k - 1]) offer(item);
      }
    }
  }

  void keep_in_order(const T* row, int64_t k) {
    items_.assign(k, 0);
    const auto insert = [&](Item item) {
      for (Item& kept : items_) item = std::min<Item>(item, std::exchange(kept, std::max(kept, item)));
    };
    const int64_t first = std::min(2 * kBlock, length_);
    for (int64_t place = 0; place < first; ++place) insert(item_at(row, place));
    scan(row, first, k, insert);
  }

  // Whenever the candidates grow to twice k they are cut back, which raises the bar.
  void keep_candidates(const T* row, int64_t k) {
    take_first(row, 2 * k);
    cut_to(k);
    scan(row, 2 * k, k, [&](Item item) {
      items_.push_back(item);
      if (std::ssize(items_) == 2 * k) cut_to(k);
    });
  }

  // A stable sort, greatest first, by each byte of the keys from the lowest up. A byte that all keys share is skipped.
  void radix_sort() {
    const auto digit = [](Item item, size_t byte) {
      return static_cast<uint8_t>(~static_cast<Key>(item >> kKeyBits) >> 8 * byte);
    };
    std::array<std::array<uint32_t, 256>, sizeof(Key)> counts{};
    run_in_stages(
        0, items_.size(), [from = items_.data()](size_t i) { return from[i]; },
        [&](Item item) {
#pragma GCC unroll 8
          for (size_t byte = 0; byte < sizeof(Key); ++byte) ++counts[byte][digit(item, byte)];
        });
    moved_.resize(items_.size());
    for (size_t byte = 0; byte < sizeof(Key); ++byte) {
      std::array<uint32_t, 256>& starts = counts[byte];
      if (starts[digit(items_[0], byte)] == items_.size()) continue;
      std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), uint32_t{0});
      run_in_stages(
          0, items_.size(), [from = items_.data()](size_t i) { return from[i]; },
          [&](Item item) { return std::pair(starts[digit(item, byte)]++, item); },
          [to = moved_.data()](std::pair<uint32_t, Item> move) { to[move.first] = move.second; });
      items_.swap(moved_);
    }
  }

  int64_t length_;
  std::vector<Item> items_;
  std::vector<Item> moved_;
};

// The places at the ranks from `first` up to `end`, which are either the first few or just one.
template <typename T>
Dims rank_rows(const Tensor& x, int64_t first, int64_t end) {
  const int64_t length = x.dims().back();
  const int64_t rows = x.size() / length;
  const int64_t tasks = std::min(1 + x.size() / kElementsOfTask, rows);
  Dims places(rows * (end - first));
  parallel_for(tasks, [&](int64_t task) {
    Ranker<T> ranker(length);
    for (int64_t row = rows * task / tasks; row < rows * (task + 1) / tasks; ++row) {
      const T* elements = x.data<T>() + row * length;
      first == 0 ? ranker.find_greatest(elements, end) : ranker.find_rank(elements, first);
      int64_t* place = places.data() + row * (end - first);
      for (int64_t rank = first; rank < end; ++rank) *place++ = row * length + ranker.place_at(rank);
    }
  });
  return places;
}

Dims places_at_ranks(const Tensor& x, int64_t first, int64_t end) {
  switch (x.dtype()) {
    case DType::kFloat16:
    case DType::kBFloat16:
    case DType::kFloat32: return rank_rows<float>(converted(x, DType::kFloat32), first, end);
    case DType::kFloat64: return rank_rows<double>(x, first, end);
    case DType::kUInt32:
    case DType::kInt64: return rank_rows<int64_t>(converted(x, DType::kInt64), first, end);
    case DType::kUInt64: return rank_rows<uint64_t>(x, first, end);
    default: return rank_rows<int32_t>(converted(x, DType::kInt32), first, end);
  }
}

}  // namespace

Dims places_of_greatest(const Tensor& x, int64_t k) { return places_at_ranks(x, 0, k); }

Dims places_at_rank(const Tensor& x, int64_t rank) { return places_at_ranks(x, rank, rank + 1); }

}  // namespace tensormill::ops
