"""The layers that columns describe. Each takes its columns in the order of their names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from tensormill.feature_column.adapters import as_kind
from tensormill.feature_column.column import CategoricalColumn, Column, DenseColumn, Inputs
from tensormill.feature_column.custom import FeatureColumn, _FeatureColumn
from tensormill.feature_column.dense import rows_of
from tensormill.framework.tensor import Tensor
from tensormill.ops import array, math, sparse
from tensormill.ops.checks import assert_equal
from tensormill.ops.control_flow import with_dependencies
from tensormill.ops.embeddings import safe_embedding_lookup_sparse
from tensormill.ops.initializers import Zeros
from tensormill.ops.partitioned_variables import PartitionedVariable
from tensormill.ops.reductions import reduce_prod
from tensormill.ops.variable_scope import variable_scope


def sorted_columns(feature_columns: Any, kind: type, are_sequences: bool = False) -> list[Any]:
    given = [feature_columns] if isinstance(feature_columns, (FeatureColumn, _FeatureColumn)) else feature_columns
    columns = [as_kind(column, kind, are_sequences) for column in given]
    if not columns:
        raise ValueError("feature_columns must not be empty.")
    for column in columns:
        if column.is_sequence != are_sequences:
            raise ValueError(f"Sequence columns, and only those, are for sequence_input_layer. Given: {column}")
    columns.sort(key=lambda column: column.name)
    for first, second in pairwise(columns):
        if first.name == second.name:
            raise ValueError(f"Duplicate feature column name found for columns: {first} and {second}.")
    return columns


@contextmanager
def _recording(inputs: Inputs, cols_to_vars: dict[Any, Any] | None, key: Any) -> Iterator[None]:
    """Lists the variables that are made meanwhile under `key`."""
    first = len(inputs.variables)
    yield
    if cols_to_vars is not None:
        made = inputs.variables[first:]
        cols_to_vars[key] = [part for v in made for part in (v if isinstance(v, PartitionedVariable) else [v])]


def matrix_of(column: DenseColumn, inputs: Inputs) -> Tensor:
    values = column.values(inputs)
    return array.reshape(values, [array.shape(values)[0], column.width])


def input_layer(
    features: Mapping[Any, Any],
    feature_columns: Any,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
    cols_to_output_tensors: dict[Any, Tensor] | None = None,
) -> Tensor:
    """The values of dense columns side by side, with a row for each example."""
    inputs = Inputs(features, weight_collections, trainable)
    outputs = {}
    with variable_scope(None, "input_layer"):
        for column in sorted_columns(feature_columns, DenseColumn):
            with variable_scope(None, column.scope_name), _recording(inputs, cols_to_vars, column.given):
                outputs[column.given] = matrix_of(column, inputs)
        if cols_to_output_tensors is not None:
            cols_to_output_tensors.update(outputs)
        return array.concat(list(outputs.values()), 1)


def sequence_input_layer(
    features: Mapping[Any, Any],
    feature_columns: Any,
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
) -> tuple[Tensor, Tensor]:
    """The values as [examples, steps, width], and the length of each example, on which the columns must agree."""
    inputs = Inputs(features, weight_collections, trainable)
    with variable_scope(None, "sequence_input_layer"):
        columns = sorted_columns(feature_columns, DenseColumn, are_sequences=True)
        return joined_sequences(columns, inputs, lambda name: variable_scope(None, name))


def joined_sequences(columns: list[Any], inputs: Inputs, scope: Callable[[str], Any]) -> tuple[Tensor, Tensor]:
    """`scope` gives the context in which a column of that name makes its variables."""
    outputs, lengths = [], []
    for column in columns:
        with scope(column.scope_name):
            values = column.values(inputs)
            outputs.append(array.reshape(values, [array.shape(values)[0], -1, column.width]))
            lengths.append(column.lengths(inputs))
    checks = [assert_equal(lengths[0], other) for other in lengths[1:]]
    return array.concat(outputs, -1), with_dependencies(checks, lengths[0])


def _weighted_sum(column: Any, inputs: Inputs, units: int, combiner: str) -> Tensor:
    if not isinstance(column, CategoricalColumn):
        column = as_kind(column.given, DenseColumn)
        weights = inputs.variable("weights", [column.width, units], Zeros())
        return math.matmul(matrix_of(column, inputs), weights)
    weights = inputs.variable("weights", [column.num_buckets, units], Zeros())
    if single := inputs.single_ids(column):
        return rows_of(weights, single, combiner)
    ids, amounts = inputs.ids(column)
    rows = sparse.reshape(ids, [ids.dense_shape[0], reduce_prod(ids.dense_shape[1:])])
    return safe_embedding_lookup_sparse(
        weights, rows, None if amounts is None else rows.with_values(amounts.values), combiner
    )


def _unused_scope_name(name: str) -> str:
    with variable_scope(None, name, auxiliary_name_scope=False) as scope:
        return scope.name.rpartition("/")[2]


def linear_model(
    features: Mapping[Any, Any],
    feature_columns: Any,
    units: int = 1,
    sparse_combiner: str = "sum",
    weight_collections: Iterable[str] | None = None,
    trainable: bool = True,
    cols_to_vars: dict[Any, Any] | None = None,
) -> Tensor:
    """A bias plus a weighted sum of the columns, for each example and unit. All weights start at zero."""
    inputs = Inputs(features, weight_collections, trainable)
    columns = sorted_columns(feature_columns, Column)
    # Checkpoints have these names made unique in the enclosing scope, as in "linear_model_1/age_1/weights".
    scopes = {_unused_scope_name(column.scope_name): column for column in columns}
    terms = []
    with variable_scope(None, "linear_model"):
        for scope_name, column in sorted(scopes.items()):
            with variable_scope(scope_name), _recording(inputs, cols_to_vars, column.given):
                terms.append(_weighted_sum(column, inputs, units, sparse_combiner))
        with _recording(inputs, cols_to_vars, "bias"):
            bias = inputs.variable("bias_weights", [units], Zeros())
        return math.add(math.add_n(terms), bias, "weighted_sum")


def make_parse_example_spec(feature_columns: Iterable[Any]) -> dict[str, Any]:
    specs: dict[str, Any] = {}
    for column in feature_columns:
        for key, spec in as_kind(column, Column).parse_example_spec.items():
            if specs.setdefault(key, spec) != spec:
                raise ValueError(f"feature_columns contain different parse_spec for key {key}: {spec} and {specs[key]}")
    return specs
