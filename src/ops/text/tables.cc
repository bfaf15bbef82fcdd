// Lookup tables. A static one is filled once, and a mutable one at any time.
#include <absl/container/flat_hash_map.h>

#include <mutex>
#include <shared_mutex>

#include "base/tensor_rows.h"
#include "formats/record_source.h"
#include "ops/queue/shared_objects.h"
#include "ops/text/elements.h"

namespace tensormill::ops {
namespace {

// Keys and values, in the order of their arrival but for removals. Each value is `width` elements.
class Entries {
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

 private:
  static absl::string_view key_bytes(const Tensor& keys, int64_t i) {
    if (keys.dtype() == DType::kString) return strings_of(keys)[i];
    const size_t bytes = size_of(keys.dtype());
    return {keys.data<char>() + (i * bytes), bytes};
  }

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

// Any thread may use a table.
class Table final : public Object {
 public:
  struct Spec {
    std::string name;
    DType key_dtype;
    DType value_dtype;
    Dims value_dims;
    bool is_mutable;

    bool operator==(const Spec&) const = default;
  };

  explicit Table(Spec spec) : spec_(std::move(spec)) {
    if (spec_.is_mutable) entries_ = no_entries();
  }

  const Spec& spec() const { return spec_; }

  int64_t size() const {
    const std::shared_lock lock(mutex_);
    return entries_ ? entries_->size() : 0;
  }

  Tensor find(const Tensor& keys, const Tensor& fallback) const {
    check_dtypes(keys.dtype(), fallback.dtype());
    const int64_t width = element_count(spec_.value_dims);
    if (fallback.size() != width) {
      throw invalid_argument("Expected shape {} for default value, got {}", to_string(spec_.value_dims),
                             to_string(fallback.dims()));
    }
    const Tensor values(spec_.value_dtype, dims_of_values(keys));
    const std::shared_lock lock(mutex_);
    const Entries& entries = initialized();
    for (int64_t i = 0; i < keys.size(); ++i) {
      if (!entries.get(keys, values, i)) copy_elements(fallback, 0, values, i * width, width);
    }
    return values;
  }

  Results<Tensor> contents() const {
    const std::shared_lock lock(mutex_);
    const Tensor keys = initialized().keys();
    return std::vector{keys, entries_->values().reshaped(dims_of_values(keys))};
  }

  void insert(const Tensor& keys, const Tensor& values) {
    check_pairs(keys, values);
    const std::unique_lock lock(mutex_);
    Entries& entries = changeable();
    for (int64_t i = 0; i < keys.size(); ++i) entries.set(keys, values, i);
  }

  void remove(const Tensor& keys) {
    check_dtypes(keys.dtype(), spec_.value_dtype);
    const std::unique_lock lock(mutex_);
    Entries& entries = changeable();
    for (int64_t i = 0; i < keys.size(); ++i) entries.remove(keys, i);
  }

  // Replaces the contents. A static table accepts only what it already has, and one value for a key.
  void assign(const Tensor& keys, const Tensor& values) {
    check_pairs(keys, values);
    Entries entries = no_entries();
    for (int64_t i = 0; i < keys.size(); ++i) entries.set(keys, values, i);
    if (!spec_.is_mutable && entries.size() < keys.size()) check_repeats(entries, keys, values);
    const std::unique_lock lock(mutex_);
    if (!spec_.is_mutable && entries_ &&
        (entries_->keys() != entries.keys() || entries_->values() != entries.values())) {
      throw failed_precondition("Table '{}' was already initialized with different data", spec_.name);
    }
    entries_ = std::move(entries);
  }

 private:
  Entries no_entries() const { return {spec_.key_dtype, spec_.value_dtype, element_count(spec_.value_dims)}; }

  const Entries& initialized() const {
    if (entries_) return *entries_;
    throw failed_precondition("Table not initialized. Run tables_initializer() before using '{}'", spec_.name);
  }

  Entries& changeable() {
    if (!spec_.is_mutable || !entries_) throw unimplemented("Table '{}' is not mutable", spec_.name);
    return *entries_;
  }

  Dims dims_of_values(const Tensor& keys) const {
    Dims dims = keys.dims();
    dims.insert(dims.end(), spec_.value_dims.begin(), spec_.value_dims.end());
    return dims;
  }

  void check_dtypes(DType key, DType value) const {
    if (key == spec_.key_dtype && value == spec_.value_dtype) return;
    throw invalid_argument("Table '{}' maps {} to {}, not {} to {}", spec_.name, to_string(spec_.key_dtype),
                           to_string(spec_.value_dtype), to_string(key), to_string(value));
  }

  void check_pairs(const Tensor& keys, const Tensor& values) const {
    check_dtypes(keys.dtype(), values.dtype());
    if (values.dims() == dims_of_values(keys)) return;
    throw invalid_argument("Expected shape {} for value, got {}", to_string(dims_of_values(keys)),
                           to_string(values.dims()));
  }

  static void check_repeats(const Entries& entries, const Tensor& keys, const Tensor& values) {
    const Tensor given = values.reshaped({values.size()});
    const Tensor kept(given.dtype(), given.dims());
    for (int64_t i = 0; i < keys.size(); ++i) {
      entries.get(keys, kept, i);
      if (copy_rows(given, i, 1) == copy_rows(kept, i, 1)) continue;
      throw failed_precondition("HashTable has different value for same key. Key {} has both {} and {}",
                                to_string(copy_rows(keys.reshaped({keys.size()}), i, 1)),
                                to_string(copy_rows(given, i, 1)), to_string(copy_rows(kept, i, 1)));
    }
  }

  Spec spec_;
  mutable std::shared_mutex mutex_;
  std::optional<Entries> entries_;
};

std::shared_ptr<Table> table_of(const KernelContext& op) { return object_in<Table>(op.input(0), "a lookup table"); }

Tensor open_table(KernelContext& op, bool is_mutable, const Shape& value_shape = Shape::scalar()) {
  if (!value_shape.is_known()) throw invalid_argument("The shape of a table's values must be fully defined");
  const Table::Spec spec{object_name(op), op.attr<DType>("key_dtype"), op.attr<DType>("value_dtype"),
                         value_shape.dims(), is_mutable};
  const Tensor handle =
      handle_tensor(op.resource(object_key(op, "table"), [&] { return std::make_shared<Table>(spec); }));
  if (object_in<Table>(handle, "a lookup table")->spec() != spec) {
    throw invalid_argument("Shared table '{}' exists with another kind, types or shape", spec.name);
  }
  return handle;
}

constexpr int64_t kLineNumber = -1;
constexpr int64_t kWholeLine = -2;

// One column of a vocabulary file, or the lines themselves, or their numbers.
Tensor read_column(const std::string& path, std::span<const std::string> lines, int64_t column, char delimiter,
                   DType dtype) {
  if (column < kWholeLine || (column == kLineNumber && dtype != DType::kInt64)) {
    throw invalid_argument("Index {} cannot give {} from a text file", column, to_string(dtype));
  }
  const Tensor result(dtype, {std::ssize(lines)});
  for (int64_t i = 0; i < result.size(); ++i) {
    std::string_view cell = lines[i];
    const auto bad = [&](const std::string& problem) {
      return invalid_argument("Line {} of {}, {}, {}", i + 1, path, excerpt(lines[i]), problem);
    };
    if (cell.empty()) throw bad("is blank");
    for (int64_t passed = 0; passed < column; ++passed) {
      const size_t end = cell.find(delimiter);
      if (end == std::string_view::npos)
        throw bad(fmt::format("has no column {} when split at {}", column + 1, excerpt({&delimiter, 1})));
      cell.remove_prefix(end + 1);
    }
    if (column >= 0) cell = cell.substr(0, cell.find(delimiter));
    if (column == kLineNumber) {
      result.data<int64_t>()[i] = i;
    } else if (dtype == DType::kString) {
      result.data<std::string>()[i] = cell;
    } else if (!parse_number(cell, result, i)) {
      throw bad(fmt::format("has {}, which is not a valid {}", excerpt(cell), to_string(dtype)));
    }
  }
  return result;
}

Results<Tensor> initialize_from_file(KernelContext& op) {
  const std::shared_ptr<Table> table = table_of(op);
  const std::string& path = only_string(op.input(1));
  const auto& delimiter = op.attr<std::string>("delimiter");
  const int64_t size = op.attr<int64_t>("vocab_size");
  if (delimiter.size() != 1) throw invalid_argument("delimiter should be only 1 char");
  const std::vector<std::string> lines = read_lines(path, size);
  if (lines.empty()) throw invalid_argument("The vocabulary file {} is empty", path);
  if (std::ssize(lines) < size) {
    throw invalid_argument("Invalid vocab_size in {}: expected {} but got {}", path, size, lines.size());
  }
  table->assign(read_column(path, lines, op.attr<int64_t>("key_index"), delimiter[0], table->spec().key_dtype),
                read_column(path, lines, op.attr<int64_t>("value_index"), delimiter[0], table->spec().value_dtype));
  return {};
}

constexpr DTypeSet kKeyTypes = kIndexTypes | DTypeSet{DType::kString};
constexpr DTypeSet kValueTypes = kPlainTypes | DTypeSet{DType::kString};

Results<Shape> no_outputs(const Inference& /*op*/) { return {}; }

OpDef& table_op(OpRegistry& registry, const std::string& name) {
  return shared_object_op(registry, name)
      .output("table_handle: resource")
      .attr("use_node_name_sharing: bool", false)
      .attr("key_dtype", kKeyTypes)
      .attr("value_dtype", kValueTypes)
      .shape(scalar_shape);
}

OpDef& table_method(OpRegistry& registry, const std::string& name) {
  return registry.op(name).input("table_handle: resource").shape(no_outputs).stateful().no_gradient();
}

void define_writer(OpRegistry& registry, const std::string& name, const std::string& key_attr,
                   const std::string& value_attr, void (Table::*write)(const Tensor&, const Tensor&)) {
  table_method(registry, name)
      .input("keys: " + key_attr)
      .input("values: " + value_attr)
      .attr(key_attr, kKeyTypes)
      .attr(value_attr, kValueTypes)
      .kernel([write](KernelContext& op) {
        std::invoke(write, table_of(op), op.input(1), op.input(2));
        return Results<Tensor>();
      });
}

void define_ops(OpRegistry& registry) {
  table_op(registry, "HashTableV2").kernel([](KernelContext& op) { return open_table(op, false); });
  table_op(registry, "MutableHashTableV2").kernel([](KernelContext& op) { return open_table(op, true); });
  table_op(registry, "MutableHashTableOfTensorsV2")
      .attr("value_shape: shape", Shape::scalar())
      .kernel([](KernelContext& op) { return open_table(op, true, op.attr<Shape>("value_shape")); });

  define_writer(registry, "InitializeTableV2", "Tkey", "Tval", &Table::assign);
  define_writer(registry, "LookupTableImportV2", "Tin", "Tout", &Table::assign);
  define_writer(registry, "LookupTableInsertV2", "Tin", "Tout", &Table::insert);

  table_method(registry, "InitializeTableFromTextFileV2")
      .input("filename: string")
      .attr("key_index: int")
      .attr("value_index: int")
      .attr("vocab_size: int", -1)
      .attr("delimiter: string", "\t")
      .shape([](const Inference& op) {
        with_scalar_options(op);
        return Results<Shape>();
      })
      .kernel(initialize_from_file);

  // Only the table knows the shape of a value, and a default of one element may be a scalar or a vector.
  table_method(registry, "LookupTableFindV2")
      .input("keys: Tin")
      .input("default_value: Tout")
      .output("values: Tout")
      .attr("Tin", kKeyTypes)
      .attr("Tout", kValueTypes)
      .shape([](const Inference& /*op*/) { return Shape(); })
      .kernel([](KernelContext& op) { return table_of(op)->find(op.input(1), op.input(2)); });

  table_method(registry, "LookupTableRemoveV2").input("keys: Tin").attr("Tin", kKeyTypes).kernel([](KernelContext& op) {
    table_of(op)->remove(op.input(1));
    return Results<Tensor>();
  });

  table_method(registry, "LookupTableSizeV2").output("size: int64").shape(scalar_shape).kernel([](KernelContext& op) {
    return Tensor::scalar(table_of(op)->size());
  });

  table_method(registry, "LookupTableExportV2")
      .output("keys: Tkeys")
      .output("values: Tvalues")
      .attr("Tkeys", kKeyTypes)
      .attr("Tvalues", kValueTypes)
      .shape([](const Inference& /*op*/) { return std::vector{Shape{kUnknown}, Shape()}; })
      .kernel([](KernelContext& op) { return table_of(op)->contents(); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
