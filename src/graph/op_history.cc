#include "graph/op_history.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <string>

#include "graph/op_def.h"

namespace tensormill {
namespace {

absl::flat_hash_map<std::string, std::string> successors() {
  absl::flat_hash_map<std::string, std::string> table{
      {"BiasAddV1", "BiasAdd"},
      {"Inv", "Reciprocal"},
      {"InvGrad", "ReciprocalGrad"},
      {"IteratorGetNextSync", "IteratorGetNext"},
      {"ParallelInterleaveDatasetV3", "ParallelInterleaveDatasetV2"},
      {"PlaceholderV2", "Placeholder"},
      {"RefMerge", "Merge"},
      {"ScatterNdNonAliasingAdd", "TensorScatterAdd"},
      {"ThreadUnsafeUnigramCandidateSampler", "LearnedUnigramCandidateSampler"},
  };
  for (const std::string name : {"FIFOQueue",
                                 "PaddingFIFOQueue",
                                 "PriorityQueue",
                                 "RandomShuffleQueue",
                                 "QueueClose",
                                 "QueueDequeue",
                                 "QueueDequeueMany",
                                 "QueueDequeueUpTo",
                                 "QueueEnqueue",
                                 "QueueEnqueueMany",
                                 "QueueIsClosed",
                                 "QueueSize",
                                 "FixedLengthRecordReader",
                                 "IdentityReader",
                                 "TFRecordReader",
                                 "TextLineReader",
                                 "WholeFileReader",
                                 "ReaderNumRecordsProduced",
                                 "ReaderNumWorkUnitsCompleted",
                                 "ReaderRead",
                                 "ReaderReadUpTo",
                                 "ReaderReset",
                                 "HashTable",
                                 "MutableHashTable",
                                 "MutableHashTableOfTensors",
                                 "InitializeTable",
                                 "InitializeTableFromTextFile",
                                 "LookupTableExport",
                                 "LookupTableFind",
                                 "LookupTableImport",
                                 "LookupTableInsert",
                                 "LookupTableSize",
                                 "Iterator",
                                 "IteratorFromStringHandle"}) {
    table.emplace(name, name + "V2");
  }
  for (const std::string name : {"Cholesky", "FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D", "MatrixBandPart",
                                 "MatrixDeterminant", "MatrixDiag", "MatrixDiagPart", "MatrixInverse", "MatrixSetDiag",
                                 "MatrixSolve", "MatrixSolveLs", "MatrixTriangularSolve", "SelfAdjointEigV2", "Svd"}) {
    table.emplace("Batch" + name, name);
  }
  for (const std::string name : {"AccumulatorApplyGradient", "AccumulatorNumAccumulated", "AccumulatorSetGlobalStep",
                                 "AccumulatorTakeGradient", "ConditionalAccumulator"}) {
    table.emplace(name, "Resource" + name);
  }
  for (const std::string name :
       {"DirectedInterleave", "GroupByWindow", "IgnoreErrors", "Map", "Scan", "TakeWhile", "Unbatch"}) {
    table.emplace("Experimental" + name + "Dataset", name + "Dataset");
  }
  return table;
}

}  // namespace

std::string_view current_name(std::string_view op) {
  static const auto* const table = new auto(successors());
  const auto found = table->find(std::string(op));
  return found != table->end() ? found->second : op;
}

bool is_advice(std::string_view attr) {
  static constexpr std::array kNames{"buffer_size_min",
                                     "deterministic",
                                     "force_synchronous",
                                     "grad_a",
                                     "grad_b",
                                     "grad_x",
                                     "grad_y",
                                     "is_files",
                                     "legacy_autotune",
                                     "log_warning",
                                     "metadata",
                                     "parallel_copy",
                                     "preserve_cardinality",
                                     "replicate_on_split",
                                     "slack_period",
                                     "sloppy",
                                     "sparse_gradient",
                                     "use_default_device",
                                     "use_inter_op_parallelism",
                                     "use_unbounded_threadpool"};
  return std::ranges::count(kNames, attr) > 0;
}

bool is_later_default(const Node& node, std::string_view attr) {
  struct Addition {
    std::string_view family;  // A part of the name of each op that gained it.
    std::string_view attr;
  };
  static constexpr auto kAdditions = std::to_array<Addition>({
      {"ApplyFtrl", "multiply_linear_by_lr"},
      {"AssignVariableOp", "validate_shape"},
      {"ConcatOffset", "shape_type"},
      {"DepthwiseConv2dNative", "explicit_paddings"},
      {"Equal", "incompatible_shape_error"},
      {"FusedBatchNorm", "exponential_avg_factor"},
      {"InitializeTableFromTextFile", "offset"},
      {"MaxPool", "explicit_paddings"},
      {"MergeV2Checkpoints", "allow_missing_files"},
      {"NonMaxSuppression", "T_threshold"},
      {"SparseSegment", "Tsegmentids"},
      {"TensorListGetItem", "Tshape"},
      {"TensorListSetItem", "resize_if_index_out_of_bounds"},
      {"TopKV2", "Tk"},
      {"TopKV2", "index_type"},
      {"VarHandleOp", "allowed_devices"},
      {"VarHandleOp", "debug_name"},
  });
  const auto is_this = [&](const Addition& added) {
    return added.attr == attr && node.type().find(added.family) != std::string::npos;
  };
  const AttrDef* def = std::ranges::any_of(kAdditions, is_this) ? node.op().find_attr(attr) : nullptr;
  return def != nullptr && def->default_value && def->default_value->variant() == node.attr(attr).variant();
}

}  // namespace tensormill
