#include "ops/text/table.h"

#include <absl/container/flat_hash_map.h>

#include <mutex>

#include "base/error.h"
#include "base/parallel_ranges.h"
#include "base/tensor_rows.h"
#include "ops/text/hashing.h"

namespace tensormill::ops {
namespace {

absl::string_view key_bytes(const Tensor& keys, int64_t i) {
  if (keys.dtype() == DType::kString) return keys.data<std::string>()[i];
  const size_t bytes = size_of(keys.dtype());
  return {keys.data<char>() + (i * bytes), bytes};
}

}  // namespace

// Keys and values, in the order of their arrival but for removals. Each value is `width` elements.
class Table::Entries {
 public:
  Entries(DType key_dtype, DType value_dtype, int64_t width)
      : keys_(key_dtype, {0}), values_(value_dtype, {0, width}), width_(width) {}

  int64_t size() const { return std::ssize(rows_); }
  Tensor keys() const { return copy_rows(keys_, 0, size()); }
  Tensor values() const { return copy_rows(values_, 0, size()); }

  // Copies the value of key `i` to place `i` of `values`, and says whether there is one.
  bool get(const Tensor& keys, const Tensor& values, int64_t i) const {
    const auto found = rows_.find(key_bytes(keys, i));
    if (found != rows_.end()) copy_elements(values_, found->second * width_, values, i * width_, width_);
    return found != rows_.end();
  }

  void set(const Tensor& keys, const Tensor& values, int64_t i) {
    if (size() == keys_.size()) grow();
    const int64_t row = rows_.try_emplace(key_bytes(keys, i), size()).first->second;
    copy_elements(keys, i, keys_, row, 1);
    copy_elements(values, i * width_, values_, row * width_, width_);
  }

  void remove(const Tensor& keys, int64_t i) {
    const auto found = rows_.find(key_bytes(keys, i));
    if (found == rows_.end()) return;
    const int64_t hole = found->second;
    rows_.erase(found);
    if (hole == size()) return;
    copy_elements(keys_, size(), keys_, hole, 1);
    copy_elements(values_, size() * width_, values_, hole * width_, width_);
    rows_[key_bytes(keys_, hole)] = hole;
  }

  // Throws if two equal keys came with different values.
  void check_repeats(const Tensor& keys, const Tensor& values) const {
    const Tensor given = values.reshaped({values.size()});
    const Tensor kept(given.dtype(), given.dims());
    for (int64_t i = 0; i < keys.size(); ++i) {
      get(keys, kept, i);
      if (copy_rows(given, i, 1) == copy_rows(kept, i, 1)) continue;
      throw failed_precondition("HashTable has different value for same key. Key {} has both {} and {}",
                                to_string(copy_rows(keys.reshaped({keys.size()}), i, 1)),
                                to_string(copy_rows(given, i, 1)), to_string(copy_rows(kept, i, 1)));
    }
  }

 private:
  void grow() {
    const int64_t capacity = (2 * size()) + 8;
    Tensor keys(keys_.dtype(), {capacity});
    Tensor values(values_.dtype(), {capacity, width_});
    copy_elements(keys_, 0, keys, 0, keys_.size());
    copy_elements(values_, 0, values, 0, values_.size());
    keys_ = std::move(keys);
    values_ = std::move(values);
  }

  absl::flat_hash_map<std::string, int64_t> rows_;
  Tensor keys_;
  Tensor values_;
  int64_t width_;
};

Table::Table(Spec spec) : spec_(std::move(spec)) {
  if (spec_.is_mutable) entries_ = no_entries();
}

Table::~Table() = default;

int64_t Table::size() const {
  const std::shared_lock lock(mutex_);
  return entries_ ? entries_->size() : 0;
}

Tensor Table::find(const Tensor& keys, const Tensor& fallback) const {
  check_keys(keys, fallback.dtype());
  const int64_t width = element_count(spec_.value_dims);
  const Tensor values(spec_.value_dtype, dims_of_values(keys));
  const bool is_shared = fallback.size() == width;
  if (!is_shared && fallback.dims() != values.dims()) {
    throw invalid_argument("Expected shape {} for default value, got {}", to_string(spec_.value_dims),
                           to_string(fallback.dims()));
  }
  const std::shared_lock lock(mutex_);
  const Entries& entries = initialized();
  constexpr int64_t kLeastKeysOfTask = 1024;
  parallel_ranges(keys.size(), kLeastKeysOfTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (!entries.get(keys, values, i)) copy_elements(fallback, is_shared ? 0 : i * width, values, i * width, width);
    }
  });
  return values;
}

void Table::insert(const Tensor& keys, const Tensor& values) {
  check_pairs(keys, values);
  const std::unique_lock lock(mutex_);
  Entries& entries = changeable();
  for (int64_t i = 0; i < keys.size(); ++i) entries.set(keys, values, i);
}

void Table::remove(const Tensor& keys) {
  check_keys(keys, spec_.value_dtype);
  const std::unique_lock lock(mutex_);
  Entries& entries = changeable();
  for (int64_t i = 0; i < keys.size(); ++i) entries.remove(keys, i);
}

void Table::assign(const Tensor& keys, const Tensor& values) {
  check_pairs(keys, values);
  std::unique_ptr<Entries> entries = no_entries();
  for (int64_t i = 0; i < keys.size(); ++i) entries->set(keys, values, i);
  if (!spec_.is_mutable && entries->size() < keys.size()) entries->check_repeats(keys, values);
  const std::unique_lock lock(mutex_);
  if (!spec_.is_mutable && entries_ &&
      (entries_->keys() != entries->keys() || entries_->values() != entries->values())) {
    throw failed_precondition("Table '{}' was already initialized with different data", spec_.name);
  }
  entries_ = std::move(entries);
}

std::vector<Tensor> Table::exported() const {
  const std::shared_lock lock(mutex_);
  const Tensor keys = initialized().keys();
  if (is_dense()) return in_buckets(keys, entries_->values());
  return {keys, entries_->values().reshaped(dims_of_values(keys))};
}

void Table::import(const Tensor& keys, const Tensor& values) {
  if (!is_dense()) return assign(keys, values);
  const Dims dims{keys.size(), element_count(spec_.value_dims)};
  if (keys.dtype() != spec_.key_dtype || values.dtype() != spec_.value_dtype || values.dims() != dims) {
    throw invalid_argument("Expected {} keys, and {} values of shape {}, for the buckets of table '{}'",
                           to_string(spec_.key_dtype), to_string(spec_.value_dtype), to_string(dims), spec_.name);
  }
  std::unique_ptr<Entries> entries = no_entries();
  for (int64_t i = 0; i < keys.size(); ++i) {
    if (!is_mark(keys, i)) entries->set(keys, values, i);
  }
  const std::unique_lock lock(mutex_);
  entries_ = std::move(entries);
}

// TensorFlow restores buckets as they are, so each key must be where it will look: at the key's hash, and then one,
// two, three buckets further each time. An integer is its own hash.
std::vector<Tensor> Table::in_buckets(const Tensor& keys, const Tensor& values) const {
  const int64_t width = values.dims().back();
  int64_t count = spec_.buckets.least_count;
  while (static_cast<double>(keys.size()) > static_cast<double>(count) * spec_.buckets.max_load) {
    if (count > INT32_MAX) throw resource_exhausted("Table '{}' needs too many buckets", spec_.name);
    count *= 2;
  }
  const Tensor key_buckets(keys.dtype(), {count, 1});
  const Tensor value_buckets = values.dtype() == DType::kString ? Tensor(values.dtype(), {count, width})
                                                                : Tensor::filled(values.dtype(), {count, width}, 0);
  for (int64_t i = 0; i < count; ++i) copy_elements(spec_.buckets.empty_key, 0, key_buckets, i, 1);
  const Dims integers = keys.dtype() == DType::kString ? Dims() : keys.integers();
  for (int64_t i = 0; i < keys.size(); ++i) {
    const uint64_t hash = integers.empty() ? murmur_hash(keys.data<std::string>()[i]) : integers[i];
    auto bucket = static_cast<int64_t>(hash % count);
    for (int64_t step = 1; !is_mark(key_buckets, bucket); ++step) bucket = (bucket + step) % count;
    copy_elements(keys, i, key_buckets, bucket, 1);
    copy_elements(values, i * width, value_buckets, bucket * width, width);
  }
  return {key_buckets, value_buckets};
}

bool Table::is_mark(const Tensor& keys, int64_t i) const {
  const absl::string_view key = key_bytes(keys, i);
  return key == key_bytes(spec_.buckets.empty_key, 0) || key == key_bytes(spec_.buckets.deleted_key, 0);
}

std::unique_ptr<Table::Entries> Table::no_entries() const {
  return std::make_unique<Entries>(spec_.key_dtype, spec_.value_dtype, element_count(spec_.value_dims));
}

const Table::Entries& Table::initialized() const {
  if (entries_) return *entries_;
  throw failed_precondition("Table not initialized. Run tables_initializer() before using '{}'", spec_.name);
}

Table::Entries& Table::changeable() {
  if (!spec_.is_mutable) throw unimplemented("Table '{}' is not mutable", spec_.name);
  return *entries_;
}

Dims Table::dims_of_values(const Tensor& keys) const {
  Dims dims = keys.dims();
  dims.insert(dims.end(), spec_.value_dims.begin(), spec_.value_dims.end());
  return dims;
}

void Table::check_keys(const Tensor& keys, DType value) const {
  if (keys.dtype() != spec_.key_dtype || value != spec_.value_dtype) {
    throw invalid_argument("Table '{}' maps {} to {}, not {} to {}", spec_.name, to_string(spec_.key_dtype),
                           to_string(spec_.value_dtype), to_string(keys.dtype()), to_string(value));
  }
  for (int64_t i = 0; is_dense() && i < keys.size(); ++i) {
    if (is_mark(keys, i))
      throw invalid_argument("The empty_key and deleted_key of table '{}' cannot be keys", spec_.name);
  }
}

void Table::check_pairs(const Tensor& keys, const Tensor& values) const {
  check_keys(keys, values.dtype());
  if (values.dims() == dims_of_values(keys)) return;
  throw invalid_argument("Expected shape {} for value, got {}", to_string(dims_of_values(keys)),
                         to_string(values.dims()));
}

}  // namespace tensormill::ops
