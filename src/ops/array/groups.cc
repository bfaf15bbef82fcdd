#include "ops/array/groups.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <string_view>
#include <vector>

#include "base/dtype_dispatch.h"

namespace tensormill::ops {
namespace {

// So few slots are taken that a probe seldom needs a second try.
constexpr size_t kSlotsForEachKey = 4;

// A batch of ids should not pay for growing the table, nor a long vector of few values for a huge one.
constexpr size_t kKeysInRound = 1 << 14;

// An open-addressed table of group numbers, which count from 1 here so that 0 is an empty slot. Whether an id is new is
// as good as a coin toss, so nothing branches on that. A general hash map does, and takes several times as long.
template <typename Key>
class Grouper {
 public:
  Groups run(std::span<const Key> elements) && {
    groups_.numbers.resize(elements.size());
    for (size_t begin = 0; begin < elements.size(); begin += kKeysInRound) {
      const size_t end = std::min(begin + kKeysInRound, elements.size());
      make_room(count_ + end - begin);
      add(elements, begin, end);
    }
    groups_.firsts.resize(count_);
    return std::move(groups_);
  }

 private:
  // NaNs stay out of the table, where they would all collide.
  static bool stands_alone(Key key) {
    if constexpr (std::is_floating_point_v<Key>) return std::isnan(key);
    return false;
  }

  // The slot that has this key's group, or else an empty one.
  static uint32_t& slot_of(Key key, std::span<uint32_t> slots, const Key* keys) {
    for (size_t slot = absl::Hash<Key>()(key);; ++slot) {
      uint32_t& number = slots[slot & (slots.size() - 1)];
      if (std::min<uint32_t>(number, keys[number] != key) == 0) [[likely]]
        return number;
    }
  }

  void make_room(size_t count) {
    if (count >= UINT32_MAX) throw resource_exhausted("There are too many different elements: over {}", count_);
    keys_.resize(count + 1);
    groups_.firsts.resize(count);
    if (count * kSlotsForEachKey <= slots_.size()) return;
    slots_.assign(std::bit_ceil(count * kSlotsForEachKey), 0);
    for (uint32_t number = 1; number <= count_; ++number) {
      if (!stands_alone(keys_[number])) slot_of(keys_[number], slots_, keys_.data()) = number;
    }
  }

  // Each element is written down as the first of a new group, which is kept only if the table has no other for it.
  void add(std::span<const Key> elements, size_t begin, size_t end) {
    const std::span slots(slots_);
    Key* const keys = keys_.data();
    int64_t* const numbers = groups_.numbers.data();
    int64_t* const firsts = groups_.firsts.data();
    uint32_t count = count_;
    for (size_t place = begin; place < end; ++place) {
      const Key key = elements[place];
      uint32_t nowhere = 0;
      uint32_t& slot = stands_alone(key) ? nowhere : slot_of(key, slots, keys);
      keys[count + 1] = key;
      firsts[count] = static_cast<int64_t>(place);
      const uint32_t is_new = slot == 0 ? 1 : 0;
      count += is_new;
      slot |= count & -is_new;
      numbers[place] = slot - 1;
    }
    count_ = count;
  }

  Groups groups_;
  std::vector<uint32_t> slots_;
  std::vector<Key> keys_;  // Of each group.
  uint32_t count_ = 0;
};

template <typename Key, typename T>
Groups group_as(std::span<const T> elements) {
  if constexpr (std::is_same_v<Key, T>) {
    return Grouper<Key>().run(elements);
  } else {
    using Exact = std::conditional_t<HalfPrecision<T>, float, Key>;
    std::vector<Key> keys(elements.size());
    std::ranges::transform(elements, keys.begin(), [](const T& element) { return static_cast<Exact>(element); });
    return Grouper<Key>().run(keys);
  }
}

}  // namespace

Groups group_equal_elements(const Tensor& x) {
  return dispatch(x.dtype(), [&]<typename T>(std::type_identity<T>) -> Groups {
    if constexpr (Complex<T> || std::is_same_v<T, Handle>) {
      throw internal_error("Elements of {} cannot be grouped", to_string(x.dtype()));
    } else if constexpr (std::is_same_v<T, std::string>) {
      return group_as<std::string_view>(x.elements<const T>());
    } else {
      return group_as<std::conditional_t<std::is_integral_v<T>, int64_t, double>>(x.elements<const T>());
    }
  });
}

}  // namespace tensormill::ops
