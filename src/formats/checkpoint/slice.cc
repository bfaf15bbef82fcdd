#include "formats/checkpoint/slice.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <bit>
#include <set>

#include "base/error.h"
#include "tensormill/tensor.pb.h"

namespace tensormill {
namespace {

// Keys are in Google's "ordered code", whose bytes sort as the values do.

void append_big_endian(std::string& key, __int128 value, int bytes) {
  for (int i = bytes - 1; i >= 0; --i) key += static_cast<char>(value >> (8 * i));
}

// A byte that counts the significant bytes, then those.
void append_unsigned(std::string& key, uint64_t value) {
  const int bytes = static_cast<int>(std::bit_width(value) + 7) / 8;
  key += static_cast<char>(bytes);
  append_big_endian(key, value, bytes);
}

// Two's complement in n bytes, whose first n bits are inverted.
void append_signed(std::string& key, int64_t value) {
  const int bytes = static_cast<int>(std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value))) / 7 + 1;
  append_big_endian(key, value ^ (((__int128{1} << bytes) - 1) << (7 * bytes)), bytes);
}

void append_string(std::string& key, std::string_view text) {
  for (const char byte : text) {
    key += byte;
    if (byte == '\0' || byte == '\xff') key += static_cast<char>(~byte);
  }
  key += {'\0', '\1'};
}

using Extent = tensorflow::TensorSliceProto::Extent;

Dims of_each_extent(const tensorflow::TensorSliceProto& proto, int64_t (*number)(const Extent&)) {
  Dims numbers;
  for (const Extent& extent : proto.extent()) numbers.push_back(number(extent));
  return numbers;
}

}  // namespace

TensorSlice::TensorSlice(const Dims& whole)
    : whole_(whole), starts_(whole.size(), 0), lengths_(whole.size(), kWholeAxis) {}

TensorSlice::TensorSlice(Dims whole, Dims starts, Dims lengths)
    : whole_(std::move(whole)), starts_(std::move(starts)), lengths_(std::move(lengths)) {
  element_count(whole_);
  bool fits = starts_.size() == whole_.size() && lengths_.size() == whole_.size();
  for (size_t axis = 0; fits && axis < whole_.size(); ++axis) {
    const int64_t length = lengths_[axis] == kWholeAxis ? whole_[axis] : lengths_[axis];
    fits = starts_[axis] >= 0 && length >= 0 && length <= whole_[axis] - starts_[axis];
  }
  if (!fits) {
    throw invalid_argument("A slice of size {} at {} does not lie within the shape {}", to_string(lengths_),
                           to_string(starts_), to_string(whole_));
  }
}

TensorSlice::TensorSlice(const Dims& whole, const tensorflow::TensorSliceProto& proto)
    : TensorSlice(whole, of_each_extent(proto, [](const Extent& extent) { return extent.start(); }),
                  of_each_extent(
                      proto, [](const Extent& extent) { return extent.has_length() ? extent.length() : kWholeAxis; })) {
}

std::optional<TensorSlice> TensorSlice::parse(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const auto number = [&](absl::string_view digits) {
    int64_t value = 0;
    if (!absl::SimpleAtoi(digits, &value) || value < 0) {
      throw invalid_argument("'{}' is not a shape and a slice, such as '4 6 0,2:-'", text);
    }
    return value;
  };

  std::vector<std::string> words = absl::StrSplit(std::string(text), ' ');
  Dims starts;
  Dims lengths;
  for (const absl::string_view extent : absl::StrSplit(words.back(), ':', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(extent, absl::MaxSplits(',', 1));
    starts.push_back(extent == "-" ? 0 : number(parts.first));
    lengths.push_back(extent == "-" ? kWholeAxis : number(parts.second));
  }
  words.pop_back();
  Dims whole;
  for (const std::string& word : words) whole.push_back(number(word));
  return TensorSlice(whole, starts, lengths);
}

Dims TensorSlice::dims() const {
  Dims dims = lengths_;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == kWholeAxis) dims[axis] = whole_[axis];
  }
  return dims;
}

TensorSlice TensorSlice::intersect(const TensorSlice& other) const {
  TensorSlice shared(whole_);
  for (size_t axis = 0; axis < whole_.size(); ++axis) {
    shared.starts_[axis] = std::max(starts_[axis], other.starts_[axis]);
    shared.lengths_[axis] = std::max<int64_t>(std::min(end(axis), other.end(axis)) - shared.starts_[axis], 0);
  }
  return shared;
}

bool TensorSlice::overlaps(const TensorSlice& other) const {
  for (size_t axis = 0; axis < whole_.size(); ++axis) {
    if (std::max(starts_[axis], other.starts_[axis]) >= std::min(end(axis), other.end(axis))) return false;
  }
  return true;
}

std::string TensorSlice::key(std::string_view name) const {
  std::string key;
  append_unsigned(key, 0);
  append_string(key, name);
  append_unsigned(key, whole_.size());
  for (size_t axis = 0; axis < whole_.size(); ++axis) {
    append_signed(key, starts_[axis]);
    append_signed(key, lengths_[axis]);
  }
  return key;
}

// Sorted along the axis that is cut finest, a slice has to be compared only with those that start before it ends.
bool any_overlap(std::vector<TensorSlice> slices) {
  if (slices.size() < 2) return false;
  if (slices.front().whole().empty()) return true;
  std::vector<std::set<int64_t>> cuts(slices.front().whole().size());
  for (const TensorSlice& slice : slices) {
    for (size_t axis = 0; axis < cuts.size(); ++axis) cuts[axis].insert(slice.starts()[axis]);
  }
  const size_t axis =
      std::ranges::max_element(cuts, {}, [](const auto& starts) { return starts.size(); }) - cuts.begin();
  std::ranges::sort(slices, {}, [&](const TensorSlice& slice) { return slice.starts()[axis]; });
  for (auto slice = slices.begin(); slice != slices.end(); ++slice) {
    for (auto next = slice + 1; next != slices.end() && next->starts()[axis] < slice->end(axis); ++next) {
      if (slice->overlaps(*next)) return true;
    }
  }
  return false;
}

void copy_overlap(const TensorSlice& from_slice, const Tensor& from, const TensorSlice& to_slice, const Tensor& to) {
  const TensorSlice shared = from_slice.intersect(to_slice);
  const Dims dims = shared.dims();
  const int64_t count = element_count(dims);
  const int64_t row = dims.empty() ? 1 : dims.back();

  // Where the shared box's element number `index` is among the elements of a slice.
  const auto position = [&](int64_t index, const TensorSlice& slice, const Tensor& elements) {
    int64_t position = 0;
    int64_t stride = 1;
    for (int axis = elements.rank() - 1; axis >= 0; --axis) {
      position += (index % dims[axis] + shared.starts()[axis] - slice.starts()[axis]) * stride;
      index /= dims[axis];
      stride *= elements.dims()[axis];
    }
    return position;
  };
  for (int64_t index = 0; index < count; index += row) {
    copy_elements(from, position(index, from_slice, from), to, position(index, to_slice, to), row);
  }
}

}  // namespace tensormill
