// The ops that make, fill and read lookup tables.
#include <bit>

#include "formats/record_source.h"
#include "ops/queue/shared_objects.h"
#include "ops/text/elements.h"
#include "ops/text/table.h"

namespace tensormill::ops {
namespace {

std::shared_ptr<Table> table_of(const KernelContext& op) { return object_in<Table>(op.input(0), "a lookup table"); }

Table::Buckets buckets_of(const KernelContext& op) {
  const Table::Buckets buckets{op.input(0).owned(), op.input(1).owned(), op.attr<int64_t>("initial_num_buckets"),
                               op.attr<float>("max_load_factor")};
  if (buckets.empty_key.rank() != 0 || buckets.deleted_key.rank() != 0) {
    throw unimplemented("The keys of a dense table must be scalars");
  }
  if (buckets.empty_key == buckets.deleted_key) throw invalid_argument("Empty and deleted keys cannot be equal");
  if (buckets.least_count < 4 || !std::has_single_bit(static_cast<uint64_t>(buckets.least_count))) {
    throw invalid_argument("The number of buckets must be a power of 2, at least 4, not {}", buckets.least_count);
  }
  if (buckets.max_load > 0 && buckets.max_load < 1) return buckets;
  throw invalid_argument("max_load_factor must be between 0 and 1, not {}", buckets.max_load);
}

// An anonymous table is new each time, and lasts as long as its handle.
Tensor open_table(KernelContext& op, bool is_mutable, bool is_anonymous) {
  const Shape value_shape = op.node().attrs().contains("value_shape") ? op.attr<Shape>("value_shape") : Shape::scalar();
  if (!value_shape.is_known()) throw invalid_argument("The shape of a table's values must be fully defined");
  const Table::Spec spec{is_anonymous ? op.node().name() : object_name(op),
                         op.attr<DType>("key_dtype"),
                         op.attr<DType>("value_dtype"),
                         value_shape.dims(),
                         is_mutable,
                         op.input_count() > 0 ? buckets_of(op) : Table::Buckets()};
  const auto create = [&] { return std::make_shared<Table>(spec); };
  if (is_anonymous) return handle_tensor(create());
  const Tensor handle =
      handle_tensor(op.resource(object_key(op, "table", op.attr<bool>("use_node_name_sharing")), create));
  if (object_in<Table>(handle, "a lookup table")->spec() != spec) {
    throw invalid_argument("Shared table '{}' exists with another kind, types or shape", spec.name);
  }
  return handle;
}

constexpr int64_t kLineNumber = -1;
constexpr int64_t kWholeLine = -2;

// One column of a vocabulary file, or the lines themselves, or their numbers.
Tensor read_column(const std::string& path, std::span<const std::string> lines, int64_t column, char delimiter,
                   DType dtype, int64_t offset) {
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
      result.data<int64_t>()[i] = static_cast<int64_t>(static_cast<uint64_t>(offset) + i);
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
  const int64_t offset = op.attr<int64_t>("offset");
  table->assign(
      read_column(path, lines, op.attr<int64_t>("key_index"), delimiter[0], table->spec().key_dtype, offset),
      read_column(path, lines, op.attr<int64_t>("value_index"), delimiter[0], table->spec().value_dtype, offset));
  return {};
}

constexpr DTypeSet kKeyTypes = kIndexTypes | DTypeSet{DType::kString};
constexpr DTypeSet kValueTypes = kPlainTypes | DTypeSet{DType::kString};

Results<Shape> no_outputs(const Inference& /*op*/) { return {}; }

void define_tables(OpRegistry& registry, bool is_anonymous) {
  const auto table_op = [&](const std::string& name, bool is_mutable) -> OpDef& {
    OpDef& op = is_anonymous ? registry.op("Anonymous" + name).stateful().no_gradient()
                             : shared_object_op(registry, name + "V2").attr("use_node_name_sharing: bool", false);
    return op.output("table_handle: resource")
        .attr("key_dtype", kKeyTypes)
        .attr("value_dtype", kValueTypes)
        .shape(scalar_shape)
        .kernel([=](KernelContext& op) { return open_table(op, is_mutable, is_anonymous); });
  };
  table_op("HashTable", false);
  table_op("MutableHashTable", true);
  table_op("MutableHashTableOfTensors", true).attr("value_shape: shape", Shape::scalar());
  table_op("MutableDenseHashTable", true)
      .input("empty_key: key_dtype")
      .input("deleted_key: key_dtype")
      .attr("value_shape: shape", Shape::scalar())
      .attr("initial_num_buckets: int", int64_t{131072})
      .attr("max_load_factor: float", 0.8F);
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
  for (const bool is_anonymous : {false, true}) define_tables(registry, is_anonymous);

  define_writer(registry, "InitializeTableV2", "Tkey", "Tval", &Table::assign);
  define_writer(registry, "LookupTableImportV2", "Tin", "Tout", &Table::import);
  define_writer(registry, "LookupTableInsertV2", "Tin", "Tout", &Table::insert);

  table_method(registry, "InitializeTableFromTextFileV2")
      .input("filename: string")
      .attr("key_index: int")
      .attr("value_index: int")
      .attr("vocab_size: int", -1)
      .attr("delimiter: string", "\t")
      .attr("offset: int", int64_t{0})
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
      .shape([](const Inference& /*op*/) { return std::vector{Shape(), Shape()}; })
      .kernel([](KernelContext& op) { return table_of(op)->exported(); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
