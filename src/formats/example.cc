#include "formats/example.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "base/error.h"
#include "formats/little_endian.h"

// The messages are those of proto/tensormill/example.proto.

namespace tensormill {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint64_t tag(uint64_t number, WireType type = kDelimited) { return (number << 3) | type; }

[[noreturn]] void malformed() { throw invalid_argument("Could not parse example input: it is no serialized Example"); }

inline std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) malformed();
  const std::string_view taken(bytes.data(), count);
  bytes.remove_prefix(count);
  return taken;
}

[[gnu::always_inline]] inline uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(bytes, 1).front());
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  malformed();
}

// A field's bytes, without its tag or length.
struct Field {
  uint64_t tag;
  std::string_view bytes;
};

[[gnu::always_inline]] inline Field take_field(std::string_view& message) {
  const uint64_t key = take_varint(message);
  if (key < tag(1, kVarint)) malformed();
  switch (key & 7) {
    case kDelimited: return {key, take(message, take_varint(message))};
    case kFixed32: return {key, take(message, 4)};
    case kFixed64: return {key, take(message, 8)};
    case kVarint: {
      const std::string_view start = message;
      take_varint(message);
      return {key, start.substr(0, start.size() - message.size())};
    }
    default: malformed();
  }
}

// Visits each message or string that is field `number`.
template <typename Visitor>
void for_each(std::string_view message, uint64_t number, Visitor visit) {
  while (!message.empty()) {
    if (const Field field = take_field(message); field.tag == tag(number)) visit(field.bytes);
  }
}

void for_each_entry(std::string_view example, uint64_t number, EntryVisitor visit) {
  for_each(example, number, [&](std::string_view map) {
    for_each(map, 1, [&](std::string_view entry) {
      std::string_view name;
      std::string_view value;
      while (!entry.empty()) {
        const Field field = take_field(entry);
        if (field.tag == tag(1)) name = field.bytes;
        if (field.tag == tag(2)) value = field.bytes;
      }
      visit(name, value);
    });
  });
}

// Of the list that a field of Feature holds.
DType list_dtype(uint64_t key) {
  if (key == tag(1)) return DType::kString;
  if (key == tag(2)) return DType::kFloat32;
  return key == tag(3) ? DType::kInt64 : DType::kInvalid;
}

// Visits each string of a list, or each run of its numbers. An unpacked number is a run of one.
template <typename Visitor>
void for_each_run(std::string_view list, DType dtype, Visitor visit) {
  const WireType unpacked = dtype == DType::kFloat32 ? kFixed32 : dtype == DType::kInt64 ? kVarint : kDelimited;
  while (!list.empty()) {
    const Field field = take_field(list);
    if (field.tag == tag(1) || field.tag == tag(1, unpacked)) visit(field.bytes);
  }
}

// The top bit of each byte of the next word at which a varint ends.
inline uint64_t varint_ends(std::string_view run) { return ~number_at<uint64_t>(run.data()) & 0x8080808080808080; }

int64_t count_varints(std::string_view run) {
  int64_t count = 0;
  for (; run.size() >= sizeof(uint64_t); run.remove_prefix(sizeof(uint64_t))) {
    count += static_cast<int64_t>(((varint_ends(run) >> 7) * 0x0101010101010101) >> 56);  // The sum of the bytes.
  }
  return count + std::ranges::count_if(run, [](uint8_t byte) { return byte < 0x80; });
}

// The lengths of token ids are too irregular to predict, so those of up to four bytes are read without a branch.
uint64_t* copy_varints(std::string_view run, uint64_t* next) {
  while (!run.empty()) {
    const auto ends = run.size() >= sizeof(uint64_t) ? static_cast<uint32_t>(varint_ends(run)) : 0;
    if (ends == 0) {
      *next++ = take_varint(run);
      continue;
    }
    const uint32_t x = number_at<uint32_t>(run.data()) & (ends ^ (ends - 1));
    *next++ = (x & 0x7F) | ((x & 0x7F00) >> 1) | ((x & 0x7F0000) >> 2) | ((x & 0x7F000000) >> 3);
    run.remove_prefix((std::countr_zero(ends) / 8) + 1);
  }
  return next;
}

int64_t count_values(std::string_view run, DType dtype) {
  if (dtype == DType::kString) return 1;
  if (dtype == DType::kInt64) return count_varints(run);
  if (run.size() % sizeof(float) != 0) malformed();
  return static_cast<int64_t>(run.size() / sizeof(float));
}

}  // namespace

// As in any oneof, lists of one kind are joined, and a list of another kind replaces them.
Feature::Feature(std::string_view serialized) {
  while (!serialized.empty()) {
    const std::string_view rest = serialized;
    const Field field = take_field(serialized);
    const DType dtype = list_dtype(field.tag);
    if (dtype == DType::kInvalid) continue;
    if (dtype != dtype_) {
      lists_ = rest;
      size_ = 0;
      dtype_ = dtype;
    }
    for_each_run(field.bytes, dtype, [&](std::string_view run) { size_ += count_values(run, dtype); });
  }
}

void Feature::copy_to(const Tensor& tensor, int64_t index) const {
  for (std::string_view lists = lists_; !lists.empty();) {
    const Field field = take_field(lists);
    if (list_dtype(field.tag) != dtype_) continue;
    for_each_run(field.bytes, dtype_, [&](std::string_view run) {
      if (dtype_ == DType::kString) {
        tensor.data<std::string>()[index++] = run;
      } else if (dtype_ == DType::kInt64) {
        index = copy_varints(run, tensor.data<uint64_t>() + index) - tensor.data<uint64_t>();
      } else if (!run.empty()) {
        std::memcpy(tensor.data<float>() + index, run.data(), run.size());
        index += count_values(run, dtype_);
      }
    });
  }
}

void for_each_feature(std::string_view example, EntryVisitor visit) { for_each_entry(example, 1, visit); }

void for_each_feature_list(std::string_view sequence_example, EntryVisitor visit) {
  for_each_entry(sequence_example, 2, visit);
}

void for_each_step(std::string_view feature_list, absl::FunctionRef<void(Feature)> visit) {
  for_each(feature_list, 1, [&](std::string_view step) { visit(Feature(step)); });
}

}  // namespace tensormill
