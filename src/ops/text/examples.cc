// The ops that parse Examples and SequenceExamples, one at a time or in batches.
#include <algorithm>

#include "ops/ragged/splits.h"
#include "ops/text/example_column.h"

namespace tensormill::ops::examples {
namespace {

using Strings = std::vector<std::string>;
using DTypes = std::vector<DType>;
using Shapes = std::vector<Shape>;

// The attributes that describe one group of outputs: sparse indices, values and shapes, then dense values.
struct Group {
  std::string_view sparse_types;
  std::string_view dense_types;
  std::string_view dense_shapes;
  std::string_view ragged_types;  // Only the second versions have ragged outputs, which come last.
  std::string_view split_types;
};
constexpr Group kFeatures{"sparse_types", "Tdense", "dense_shapes", "ragged_value_types", "ragged_split_types"};
constexpr Group kContext{"context_sparse_types", "Tcontext_dense", "context_dense_shapes", "context_ragged_value_types",
                         "context_ragged_split_types"};
constexpr Group kLists{"feature_list_sparse_types", "feature_list_dense_types", "feature_list_dense_shapes",
                       "feature_list_ragged_value_types", "feature_list_ragged_split_types"};

bool is_padded(const Shape& shape) { return shape.rank() > 0 && shape[0] == kUnknown; }
Dims block_of(const Shape& padded) { return {padded.dims().begin() + 1, padded.dims().end()}; }

void check_feature_types(const DTypes& dtypes) {
  for (const DType dtype : dtypes) {
    if (DTypeSet{DType::kFloat32, DType::kInt64, DType::kString}.contains(dtype)) continue;
    throw DTypeError(fmt::format("An Example holds float32, int64 or string, not {}", to_string(dtype)));
  }
}

// `counts` are the numbers of sparse and dense features, in each way that the op states them.
void add_shapes(const Inference& op, const Group& group, const Dims& outer, const Dims& sparse_counts,
                const Dims& dense_counts, Results<Shape>& results) {
  const auto& shapes = op.attr<Shapes>(group.dense_shapes);
  const auto check = [&](std::string_view attr, const Dims& counts) {
    const auto& dtypes = op.attr<DTypes>(attr);
    if (std::ranges::count(counts, std::ssize(dtypes)) != std::ssize(counts)) {
      throw invalid_argument("{} does not have one dtype for each feature", attr);
    }
    check_feature_types(dtypes);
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

OpDef& group_outputs(OpDef& op, std::string_view group) {
  const std::string dense_types = group == "context" ? "Tcontext_dense" : "feature_list_dense_types";
  return op.output(fmt::format("{0}_sparse_indices: N{0}_sparse * int64", group))
      .output(fmt::format("{0}_sparse_values: {0}_sparse_types", group))
      .output(fmt::format("{0}_sparse_shapes: N{0}_sparse * int64", group))
      .output(fmt::format("{}_dense_values: {}", group, dense_types))
      .attr(fmt::format("N{}_sparse: int", group), 0)
      .attr(fmt::format("{}_sparse_types: list(type)", group), DTypes{})
      .attr(dense_types + ": list(type)", DTypes{})
      .attr(fmt::format("{}_dense_shapes: list(shape)", group), Shapes{})
      .no_gradient();
}

OpDef& sequence_outputs(OpDef& op) {
  for (const char* group : {"context", "feature_list"})
    group_outputs(op, group).attr(fmt::format("N{}_dense: int", group), 0);
  return op;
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

// The second versions take a vector of keys for each kind of feature, and a batch or a lone example.

Names names_in_vectors(const KernelContext& op, size_t first, size_t count) {
  Names names;
  for (const Tensor& keys : op.inputs().subspan(first, count)) {
    for (const std::string& key : strings_of(keys)) names.emplace_back(key);
  }
  return names;
}

// The shapes of a group's sparse and dense outputs, whose keys are inputs from `keys` on. `outer` may have no rank yet.
void add_keyed_shapes(const Inference& op, const Group& group, const Shape& outer, int64_t sparse_count, int keys,
                      Results<Shape>& results) {
  const int64_t dense_count = std::ssize(op.attr<DTypes>(group.dense_types));
  merge(op.input(keys), {sparse_count});
  merge(op.input(keys + 1), {dense_count});
  const size_t first = results.size();
  add_shapes(op, group, outer.dims(), {sparse_count}, {dense_count}, results);
  for (size_t i = first; i < results.size() && !outer.has_rank(); ++i) {
    results[i] = i - first < 3 * sparse_count ? Shape::of_rank(results[i].rank()) : Shape();
  }
}

void add_ragged_shapes(const Inference& op, const Group& group, int keys, Results<Shape>& results) {
  const auto& dtypes = op.attr<DTypes>(group.ragged_types);
  const auto& split_types = op.attr<DTypes>(group.split_types);
  check_feature_types(dtypes);
  merge(op.input(keys), {std::ssize(dtypes)});
  if (split_types.size() != dtypes.size() ||
      !std::ranges::all_of(split_types, [](DType dtype) { return kIndexTypes.contains(dtype); })) {
    throw invalid_argument("{} must have int32 or int64 for each ragged feature", group.split_types);
  }
  results.insert(results.end(), dtypes.size(), Shape{kUnknown});
  results.insert(results.end(), dtypes.size(), splits_shape(op.input(0).size()));
  if (&group == &kLists) results.insert(results.end(), dtypes.size(), Shape{kUnknown});
}

void add_ragged(const KernelContext& op, const Group& group, const Batch& batch, int keys, Results<Tensor>& results) {
  const bool has_steps = &group == &kLists;
  const Names names = names_in_vectors(op, keys, 1);
  const std::vector<Entry> entries = batch.find(names, has_steps ? for_each_feature_list : for_each_feature);
  const size_t rows = batch.serialized.size();
  const size_t first = results.size();
  results.resize(first + (has_steps ? 3 : 2) * names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const Column column = (has_steps ? Column::of_sequences : Column::of_features)(
        batch, names[i], op.attr<DTypes>(group.ragged_types)[i], std::span(entries).subspan(i * rows, rows));
    const auto [values, levels] = column.ragged();
    size_t place = first + i;
    results[place] = values;
    for (const Dims& splits : levels) {
      results[place += names.size()] = Tensor::of_integers(op.attr<DTypes>(group.split_types)[i], splits);
    }
  }
}

const Shape& examples_shape(const Inference& op) {
  if (op.input(0).rank() > 1) throw invalid_argument("The examples must be a scalar or a vector");
  return op.input(0);
}

Results<Shape> sequence_shapes(const Inference& op) {
  const Shape& outer = examples_shape(op);
  Results<Shape> results;
  add_keyed_shapes(op, kContext, outer, count(op, "Ncontext_sparse"), 2, results);
  add_ragged_shapes(op, kContext, 4, results);
  const Shape steps = outer.has_rank() ? Shape(followed_by(outer.dims(), Dims{kUnknown})) : outer;
  add_keyed_shapes(op, kLists, steps, count(op, "Nfeature_list_sparse"), 5, results);
  merge(merge(op.input(6), op.input(8)), {count(op, "Nfeature_list_dense")});
  results.insert(results.end(), count(op, "Nfeature_list_dense"), outer);
  add_ragged_shapes(op, kLists, 7, results);
  check_defaults(op, kContext, 9);
  return results;
}

Results<Tensor> parse_sequences(KernelContext& op) {
  const Batch batch{op.input(0), strings_of(op.input(1))};
  Results<Tensor> results = parse_features(op, kContext, batch, names_in_vectors(op, 2, 2), 9);
  add_ragged(op, kContext, batch, 4, results);
  Strings optional_names;
  for (int64_t i = 0; i < op.input(8).size(); ++i) {
    if (op.input(8).data<bool>()[i]) optional_names.push_back(strings_of(op.input(6))[i]);
  }
  for (const Dims& lengths : add_lists(op, batch, names_in_vectors(op, 5, 2), optional_names, results)) {
    results.push_back(Tensor::of_integers(DType::kInt64, lengths).reshaped(op.input(0).dims()));
  }
  add_ragged(op, kLists, batch, 7, results);
  return results;
}

void define_keyed_ops(OpRegistry& registry) {
  feature_outputs(registry.op("ParseExampleV2"), "num_sparse")
      .input("serialized: string")
      .input("names: string")
      .input("sparse_keys: string")
      .input("dense_keys: string")
      .input("ragged_keys: string")
      .input("dense_defaults: Tdense")
      .output("ragged_values: ragged_value_types")
      .output("ragged_row_splits: ragged_split_types")
      .attr("Tdense: list(type)")
      .attr("sparse_types: list(type)")
      .attr("ragged_value_types: list(type)")
      .attr("ragged_split_types: list(type)")
      .attr("dense_shapes: list(shape)")
      .shape([](const Inference& op) {
        Results<Shape> results;
        add_keyed_shapes(op, kFeatures, examples_shape(op), count(op, "num_sparse"), 2, results);
        add_ragged_shapes(op, kFeatures, 4, results);
        check_defaults(op, kFeatures, 5);
        return results;
      })
      .kernel([](KernelContext& op) {
        const Batch batch{op.input(0), strings_of(op.input(1))};
        Results<Tensor> results = parse_features(op, kFeatures, batch, names_in_vectors(op, 2, 2), 5);
        add_ragged(op, kFeatures, batch, 4, results);
        return results;
      });

  OpDef& sequences = registry.op("ParseSequenceExampleV2").input("serialized: string").input("debug_name: string");
  for (const std::string group : {"context", "feature_list"}) {
    for (const char* kind : {"sparse", "dense", "ragged"})
      sequences.input(fmt::format("{}_{}_keys: string", group, kind));
    group_outputs(sequences, group)
        .attr(group + "_ragged_value_types: list(type)", DTypes{})
        .attr(group + "_ragged_split_types: list(type)", DTypes{});
    if (group == "context") {
      sequences.output("context_ragged_values: context_ragged_value_types")
          .output("context_ragged_row_splits: context_ragged_split_types");
    }
  }
  sequences.input("feature_list_dense_missing_assumed_empty: bool")
      .input("context_dense_defaults: Tcontext_dense")
      .output("feature_list_dense_lengths: Nfeature_list_dense * int64")
      .output("feature_list_ragged_values: feature_list_ragged_value_types")
      .output("feature_list_ragged_outer_splits: feature_list_ragged_split_types")
      .output("feature_list_ragged_inner_splits: feature_list_ragged_split_types")
      .attr("Nfeature_list_dense: int", 0)
      .shape(sequence_shapes)
      .kernel(parse_sequences);
}

const OpFamily kKeyed(define_keyed_ops);
const OpFamily kExamples(define_example_ops);
const OpFamily kSequences(define_sequence_ops);

}  // namespace
}  // namespace tensormill::ops::examples
