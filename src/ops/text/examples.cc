// Example parsing. Each wanted feature is gathered into a column, whose axes are the batch, the steps of a sequence,
// both or neither. A column then becomes a dense or a sparse tensor.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "formats/example.h"
#include "ops/text/elements.h"

namespace tensormill::ops {
namespace {

using Names = absl::InlinedVector<std::string_view, 16>;
using Strings = std::vector<std::string>;
using DTypes = std::vector<DType>;
using Shapes = std::vector<Shape>;
using Entry = std::optional<std::string_view>;

template <typename Range>
Dims followed_by(Dims dims, const Range& more) {
  dims.insert(dims.end(), more.begin(), more.end());
  return dims;
}

// Serialized examples, and what to call each in an error.
struct Batch {
  const Tensor& serialized;
  std::span<const std::string> labels;

  std::string label(int64_t row) const {
    if (row < std::ssize(labels) && !labels[row].empty()) return fmt::format("example '{}'", labels[row]);
    return serialized.rank() == 0 ? "the example" : fmt::format("example {} of the batch", row);
  }

  // For each name, its entry in each example.
  std::vector<Entry> find(const Names& names, void (*for_each_entry)(std::string_view, EntryVisitor)) const {
    const int64_t rows = serialized.size();
    absl::flat_hash_map<std::string_view, int64_t> starts(names.size());
    for (int64_t i = 0; i < std::ssize(names); ++i) starts.try_emplace(names[i], i * rows);
    std::vector<Entry> entries(names.size() * rows);
    for (int64_t row = 0; row < rows; ++row) {
      const std::string& example = strings_of(serialized)[row];
      try {
        for_each_entry(example, [&](std::string_view name, std::string_view value) {
          if (const auto start = starts.find(name); start != starts.end()) entries[start->second + row] = value;
        });
      } catch (const Error& error) {
        throw invalid_argument("{}. The bytes of {} are {}", error.what(), label(row), excerpt(example));
      }
    }
    for (int64_t i = 0; starts.size() < names.size() && i < std::ssize(names); ++i) {  // A name was asked for twice.
      std::ranges::copy(std::span(entries).subspan(starts[names[i]], rows), entries.begin() + (i * rows));
    }
    return entries;
  }
};

class Column {
 public:
  static Column of_features(const Batch& batch, std::string_view name, DType dtype, std::span<const Entry> entries) {
    Column column(batch, name, dtype);
    column.cells_.reserve(entries.size());
    for (const Entry& entry : entries) column.add(entry ? Feature(*entry) : Feature());
    return column;
  }

  // Shorter sequences are padded with absent features.
  static Column of_sequences(const Batch& batch, std::string_view name, DType dtype, std::span<const Entry> entries) {
    Column column(batch, name, dtype);
    column.steps_ = 0;
    for (const Entry& entry : entries) {
      int64_t& length = column.lengths_.emplace_back(0);
      for_each_step(entry.value_or(""), [&](Feature /*step*/) { ++length; });
      column.steps_ = std::max(column.steps_, length);
    }
    column.dims_.push_back(column.steps_);
    for (size_t row = 0; row < entries.size(); ++row) {
      for_each_step(entries[row].value_or(""), [&](Feature step) { column.add(step); });
      column.cells_.resize((row + 1) * column.steps_);
    }
    return column;
  }

  const Dims& lengths() const { return lengths_; }

  // Each feature has exactly the elements of `shape`. An absent one takes `fallback`, unless that is empty.
  Tensor fixed(const Dims& shape, const Tensor& fallback) const {
    const int64_t size = element_count(shape);
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      if (cells_[i].dtype() != DType::kInvalid) {
        require_size(i, shape);
      } else if (fallback.size() == 0) {
        throw invalid_argument("Feature: {} (data type: {}) is required but could not be found in {}", name_,
                               to_string(dtype_), batch_.label(i));
      }
    }
    const Tensor result(dtype_, followed_by(dims_, shape));
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      if (cells_[i].dtype() == DType::kInvalid) copy_elements(fallback, 0, result, i * size, size);
      cells_[i].copy_to(result, i * size);
    }
    return result;
  }

  // Each feature has any number of blocks, and is filled up to the longest with the scalar `padding`.
  Tensor padded(const Dims& block, const Tensor& padding) const {
    const int64_t block_size = element_count(block);
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      if ((block_size == 0 ? cells_[i].size() : cells_[i].size() % block_size) == 0) continue;
      throw at(
          i, fmt::format("has {} values, which is not a multiple of the shape {}", cells_[i].size(), to_string(block)));
    }
    Dims dims = dims_;
    dims.push_back(longest_ / std::max<int64_t>(block_size, 1));
    const Tensor result(dtype_, followed_by(dims, block));
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      cells_[i].copy_to(result, i * longest_);
      for (int64_t j = cells_[i].size(); j < longest_; ++j) copy_elements(padding, 0, result, (i * longest_) + j, 1);
    }
    return result;
  }

  // Each step has exactly the elements of `shape`. Zeros follow the end of a sequence.
  Tensor stacked(const Dims& shape) const {
    for (int64_t i = 0; i < std::ssize(cells_); ++i) {
      if (i % steps_ < lengths_[i / steps_]) require_size(i, shape);
    }
    const Dims dims = followed_by(dims_, shape);
    const Tensor result = dtype_ == DType::kString ? Tensor(dtype_, dims) : Tensor::filled(dtype_, dims, 0);
    for (int64_t i = 0; i < std::ssize(cells_); ++i) cells_[i].copy_to(result, i * longest_);
    return result;
  }

  // Indices, values and shape.
  std::array<Tensor, 3> sparse() const {
    const Tensor indices(DType::kInt64, {total_, std::ssize(dims_) + 1});
    const Tensor values(dtype_, {total_});
    auto* coordinate = indices.data<int64_t>();
    for (int64_t i = 0, filled = 0; i < std::ssize(cells_); filled += cells_[i++].size()) {
      cells_[i].copy_to(values, filled);
      const int64_t row = i / steps_;
      for (int64_t j = 0; j < cells_[i].size(); ++j) {
        if (batch_.serialized.rank() > 0) *coordinate++ = row;
        if (!lengths_.empty()) *coordinate++ = i - (row * steps_);
        *coordinate++ = j;
      }
    }
    return {indices, values, Tensor::of_integers(DType::kInt64, followed_by(dims_, Dims{longest_}))};
  }

 private:
  Column(const Batch& batch, std::string_view name, DType dtype)
      : batch_(batch), name_(name), dtype_(dtype), dims_(batch.serialized.dims()) {}

  void add(Feature feature) {
    if (feature.dtype() != dtype_ && feature.dtype() != DType::kInvalid) {
      throw at(std::ssize(cells_), fmt::format("holds {}, not {}", to_string(feature.dtype()), to_string(dtype_)));
    }
    longest_ = std::max(longest_, feature.size());
    total_ += feature.size();
    cells_.push_back(feature);
  }

  void require_size(int64_t cell, const Dims& shape) const {
    if (cells_[cell].size() == element_count(shape)) return;
    throw at(cell, fmt::format("has {} values, but its shape is given as {}", cells_[cell].size(), to_string(shape)));
  }

  Error at(int64_t cell, const std::string& problem) const {
    const std::string step = lengths_.empty() ? "" : fmt::format("step {} of ", cell % steps_);
    return invalid_argument("Feature '{}' in {}{} {}", name_, step, batch_.label(cell / steps_), problem);
  }

  const Batch& batch_;
  std::string_view name_;
  DType dtype_;
  Dims dims_;
  absl::InlinedVector<Feature, 1> cells_;
  Dims lengths_;  // Of the sequences, if it has any.
  int64_t steps_ = 1;
  int64_t longest_ = 0;
  int64_t total_ = 0;
};

// The attributes that describe one group of outputs: sparse indices, values and shapes, then dense values.
struct Group {
  std::string_view sparse_types;
  std::string_view dense_types;
  std::string_view dense_shapes;
};
constexpr Group kFeatures{"sparse_types", "Tdense", "dense_shapes"};
constexpr Group kContext{"context_sparse_types", "Tcontext_dense", "context_dense_shapes"};
constexpr Group kLists{"feature_list_sparse_types", "feature_list_dense_types", "feature_list_dense_shapes"};

bool is_padded(const Shape& shape) { return shape.rank() > 0 && shape[0] == kUnknown; }
Dims block_of(const Shape& padded) { return {padded.dims().begin() + 1, padded.dims().end()}; }

// `counts` are the numbers of sparse and dense features, in each way that the op states them.
void add_shapes(const Inference& op, const Group& group, const Dims& outer, const Dims& sparse_counts,
                const Dims& dense_counts, Results<Shape>& results) {
  const auto& shapes = op.attr<Shapes>(group.dense_shapes);
  const auto check = [&](std::string_view attr, const Dims& counts) {
    const auto& dtypes = op.attr<DTypes>(attr);
    if (std::ranges::count(counts, std::ssize(dtypes)) != std::ssize(counts)) {
      throw invalid_argument("{} does not have one dtype for each feature", attr);
    }
    for (const DType dtype : dtypes) {
      if (DTypeSet{DType::kFloat32, DType::kInt64, DType::kString}.contains(dtype)) continue;
      throw DTypeError(fmt::format("An Example holds float32, int64 or string, not {}", to_string(dtype)));
    }
  };
  check(group.sparse_types, sparse_counts);
  check(group.dense_types, followed_by(dense_counts, Dims{std::ssize(shapes)}));

  const int64_t rank = std::ssize(outer) + 1;
  for (const Shape& part : {Shape{kUnknown, rank}, Shape{kUnknown}, Shape{rank}}) {
    results.insert(results.end(), sparse_counts.front(), part);
  }
  for (const Shape& shape : shapes) {
    if (!(is_padded(shape) && &group != &kLists ? Shape(block_of(shape)) : shape).is_known()) {
      throw invalid_argument("The shape {} of a dense feature is not known well enough", to_string(shape));
    }
    results.emplace_back(followed_by(outer, shape.dims()));
  }
}

void check_defaults(const Inference& op, const Group& group, int first) {
  for (const Shape& shape : op.attr<Shapes>(group.dense_shapes)) {
    const Shape& given = op.input(first++);
    if (!given.is_known() || (is_padded(shape) ? given.size() == 1 : given.size() == 0 || given == shape)) continue;
    throw invalid_argument("A feature of shape {} cannot have a default of shape {}", to_string(shape),
                           to_string(given));
  }
}

// `names` has the sparse features first. `make_dense` takes a column, its entries, its shape and its place.
template <typename MakeDense>
void add_results(const OpContext& op, const Group& group, const Batch& batch, const Names& names,
                 Results<Tensor>& results, MakeDense make_dense) {
  const bool has_steps = &group == &kLists;
  const auto& sparse_types = op.attr<DTypes>(group.sparse_types);
  const auto& dense_types = op.attr<DTypes>(group.dense_types);
  const auto& shapes = op.attr<Shapes>(group.dense_shapes);
  const std::vector<Entry> all_entries = batch.find(names, has_steps ? for_each_feature_list : for_each_feature);
  const size_t rows = batch.serialized.size();
  const size_t sparse_count = sparse_types.size();
  const size_t first = results.size();
  results.reserve(op.node().output_count());
  results.resize(first + (3 * sparse_count));
  for (size_t i = 0; i < names.size(); ++i) {
    const std::span<const Entry> entries = std::span(all_entries).subspan(i * rows, rows);
    const DType dtype = i < sparse_count ? sparse_types[i] : dense_types[i - sparse_count];
    const Column column = (has_steps ? Column::of_sequences : Column::of_features)(batch, names[i], dtype, entries);
    if (i < sparse_count) {
      std::array<Tensor, 3> parts = column.sparse();
      for (size_t part = 0; part < 3; ++part) results[first + (part * sparse_count) + i] = std::move(parts[part]);
    } else {
      results.push_back(make_dense(column, entries, shapes[i - sparse_count], i - sparse_count));
    }
  }
}

Results<Tensor> parse_features(const KernelContext& op, const Group& group, const Batch& batch, const Names& names,
                               size_t first_default) {
  Results<Tensor> results;
  add_results(op, group, batch, names, results, [&](const Column& column, auto, const Shape& shape, size_t index) {
    const Tensor& fallback = op.inputs()[first_default + index];
    return is_padded(shape) ? column.padded(block_of(shape), fallback) : column.fixed(shape.dims(), fallback);
  });
  return results;
}

// Gives the lengths of the dense lists.
std::vector<Dims> add_lists(const KernelContext& op, const Batch& batch, const Names& names,
                            std::span<const std::string> optional_names, Results<Tensor>& results) {
  const size_t sparse_count = op.attr<int64_t>("Nfeature_list_sparse");
  std::vector<Dims> lengths;
  add_results(op, kLists, batch, names, results, [&](const Column& column, auto entries, const Shape& shape, size_t i) {
    const std::string_view name = names[sparse_count + i];
    const auto absent = std::ranges::find_if(entries, [](const Entry& entry) { return !entry; });
    if (absent != entries.end() && std::ranges::count(optional_names, name) == 0) {
      throw invalid_argument("Feature list '{}' is required but could not be found in {}. Did you mean allow_missing?",
                             name, batch.label(absent - entries.begin()));
    }
    lengths.push_back(column.lengths());
    return column.stacked(shape.dims());
  });
  return lengths;
}

Names names_in_inputs(const KernelContext& op, size_t first, size_t count) {
  Names names;
  for (const Tensor& key : op.inputs().subspan(first, count)) names.emplace_back(only_string(key));
  return names;
}

Names names_in_attrs(const OpContext& op, std::string_view sparse, std::string_view dense) {
  Names names;
  for (const std::string_view attr : {sparse, dense}) {
    for (const std::string& name : op.attr<Strings>(attr)) names.emplace_back(name);
  }
  return names;
}

int64_t count(const OpContext& op, std::string_view attr) { return op.attr<int64_t>(attr); }
int64_t length(const OpContext& op, std::string_view attr) { return std::ssize(op.attr<Strings>(attr)); }

// Checks that `count` inputs after the first two are scalars, and gives the place of the next.
int skip_keys(const Inference& op, int64_t count) {
  for (const Shape& key : op.inputs().subspan(2, count)) key.with_rank(0);
  return static_cast<int>(2 + count);
}

OpDef& feature_outputs(OpDef& op, const std::string& sparse_count) {
  return op.output("sparse_indices: " + sparse_count + " * int64")
      .output("sparse_values: sparse_types")
      .output("sparse_shapes: " + sparse_count + " * int64")
      .output("dense_values: Tdense")
      .attr(sparse_count + ": int")
      .no_gradient();
}

OpDef& sequence_outputs(OpDef& op) {
  for (const std::string_view group : {"context", "feature_list"}) {
    const std::string dense_types = group == "context" ? "Tcontext_dense" : "feature_list_dense_types";
    op.output(fmt::format("{0}_sparse_indices: N{0}_sparse * int64", group))
        .output(fmt::format("{0}_sparse_values: {0}_sparse_types", group))
        .output(fmt::format("{0}_sparse_shapes: N{0}_sparse * int64", group))
        .output(fmt::format("{}_dense_values: {}", group, dense_types))
        .attr(fmt::format("N{}_sparse: int", group), 0)
        .attr(fmt::format("N{}_dense: int", group), 0)
        .attr(fmt::format("{}_sparse_types: list(type)", group), DTypes{})
        .attr(dense_types + ": list(type)", DTypes{})
        .attr(fmt::format("{}_dense_shapes: list(shape)", group), Shapes{});
  }
  return op.no_gradient();
}

void define_example_ops(OpRegistry& registry) {
  feature_outputs(registry.op("ParseExample"), "Nsparse")
      .input("serialized: string")
      .input("names: string")
      .input("sparse_keys: Nsparse * string")
      .input("dense_keys: Ndense * string")
      .input("dense_defaults: Tdense")
      .attr("Ndense: int")
      .attr("sparse_types: list(type)")
      .attr("Tdense: list(type)")
      .attr("dense_shapes: list(shape)")
      .shape([](const Inference& op) {
        Results<Shape> results;
        add_shapes(op, kFeatures, op.input(0).with_rank(1).dims(), {count(op, "Nsparse")}, {count(op, "Ndense")},
                   results);
        check_defaults(op, kFeatures, skip_keys(op, count(op, "Nsparse") + count(op, "Ndense")));
        return results;
      })
      .kernel([](KernelContext& op) {
        const Names names = names_in_inputs(op, 2, count(op, "Nsparse") + count(op, "Ndense"));
        return parse_features(op, kFeatures, {op.input(0), strings_of(op.input(1))}, names, 2 + names.size());
      });

  feature_outputs(registry.op("ParseSingleExample"), "num_sparse")
      .input("serialized: string")
      .input("dense_defaults: Tdense")
      .attr("sparse_keys: list(string)")
      .attr("dense_keys: list(string)")
      .attr("sparse_types: list(type)")
      .attr("Tdense: list(type)")
      .attr("dense_shapes: list(shape)")
      .shape([](const Inference& op) {
        Results<Shape> results;
        add_shapes(op, kFeatures, op.input(0).with_rank(0).dims(), {count(op, "num_sparse"), length(op, "sparse_keys")},
                   {length(op, "dense_keys")}, results);
        check_defaults(op, kFeatures, 1);
        return results;
      })
      .kernel([](KernelContext& op) {
        return parse_features(op, kFeatures, {op.input(0)}, names_in_attrs(op, "sparse_keys", "dense_keys"), 1);
      });
}

int64_t context_count(const OpContext& op) { return count(op, "Ncontext_sparse") + count(op, "Ncontext_dense"); }
int64_t list_count(const OpContext& op) { return count(op, "Nfeature_list_sparse") + count(op, "Nfeature_list_dense"); }

void define_sequence_ops(OpRegistry& registry) {
  sequence_outputs(registry.op("ParseSingleSequenceExample"))
      .input("serialized: string")
      .input("feature_list_dense_missing_assumed_empty: string")
      .input("context_sparse_keys: Ncontext_sparse * string")
      .input("context_dense_keys: Ncontext_dense * string")
      .input("feature_list_sparse_keys: Nfeature_list_sparse * string")
      .input("feature_list_dense_keys: Nfeature_list_dense * string")
      .input("context_dense_defaults: Tcontext_dense")
      .input("debug_name: string")
      .shape([](const Inference& op) {
        Results<Shape> results;
        add_shapes(op, kContext, op.input(0).with_rank(0).dims(), {count(op, "Ncontext_sparse")},
                   {count(op, "Ncontext_dense")}, results);
        add_shapes(op, kLists, {kUnknown}, {count(op, "Nfeature_list_sparse")}, {count(op, "Nfeature_list_dense")},
                   results);
        check_defaults(op, kContext, skip_keys(op, context_count(op) + list_count(op)));
        return results;
      })
      .kernel([](KernelContext& op) {
        const Batch batch{op.input(0), strings_of(op.inputs().back())};
        const Names context = names_in_inputs(op, 2, context_count(op));
        const Names lists = names_in_inputs(op, 2 + context.size(), list_count(op));
        Results<Tensor> results = parse_features(op, kContext, batch, context, 2 + context.size() + lists.size());
        add_lists(op, batch, lists, strings_of(op.input(1)), results);
        return results;
      });

  sequence_outputs(registry.op("ParseSequenceExample"))
      .input("serialized: string")
      .input("debug_name: string")
      .input("context_dense_defaults: Tcontext_dense")
      .output("feature_list_dense_lengths: Nfeature_list_dense * int64")
      .attr("feature_list_dense_missing_assumed_empty: list(string)")
      .attr("context_sparse_keys: list(string)")
      .attr("context_dense_keys: list(string)")
      .attr("feature_list_sparse_keys: list(string)")
      .attr("feature_list_dense_keys: list(string)")
      .shape([](const Inference& op) {
        const int64_t rows = op.input(0).with_rank(1)[0];
        const auto counts = [&](const std::string& kind) {
          return Dims{count(op, "N" + kind), length(op, kind + "_keys")};
        };
        Results<Shape> results;
        add_shapes(op, kContext, {rows}, counts("context_sparse"), counts("context_dense"), results);
        add_shapes(op, kLists, {rows, kUnknown}, counts("feature_list_sparse"), counts("feature_list_dense"), results);
        results.insert(results.end(), count(op, "Nfeature_list_dense"), Shape{rows});
        check_defaults(op, kContext, 2);
        return results;
      })
      .kernel([](KernelContext& op) {
        const Batch batch{op.input(0), strings_of(op.input(1))};
        const Names context = names_in_attrs(op, "context_sparse_keys", "context_dense_keys");
        const Names lists = names_in_attrs(op, "feature_list_sparse_keys", "feature_list_dense_keys");
        const auto& optional_names = op.attr<Strings>("feature_list_dense_missing_assumed_empty");
        Results<Tensor> results = parse_features(op, kContext, batch, context, 2);
        for (const Dims& lengths : add_lists(op, batch, lists, optional_names, results)) {
          results.push_back(Tensor::of_integers(DType::kInt64, lengths));
        }
        return results;
      });
}

const OpFamily kExamples(define_example_ops);
const OpFamily kSequences(define_sequence_ops);

}  // namespace
}  // namespace tensormill::ops
