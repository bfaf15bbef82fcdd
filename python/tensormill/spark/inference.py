"""A SavedModel applied to each partition of a DataFrame, a batch of rows at a time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from tensormill.client.session import Session
from tensormill.files.paths import Path
from tensormill.framework import dtypes
from tensormill.framework.graph import Graph
from tensormill.framework.tensor import Tensor
from tensormill.models.loader import load, tag_set
from tensormill.spark.columns import columns_of


def _spark_type(name: str, tensor: Tensor) -> Any:
    from pyspark.sql import types

    dtype = tensor.dtype.base_dtype
    element: Any
    if dtype.is_floating:
        element = types.DoubleType() if dtype is dtypes.float64 else types.FloatType()
    elif dtype.is_integer and dtype is not dtypes.uint64:
        element = types.LongType()
    elif dtype in (dtypes.bool, dtypes.string):
        element = types.BooleanType() if dtype is dtypes.bool else types.BinaryType()
    else:
        raise TypeError(f"Spark has no type for the output {name!r}, which is {dtype.name}")
    if not tensor.shape.ndims:
        raise ValueError(f"The output {name!r} needs a known rank, with an axis for the rows")
    for _ in range(tensor.shape.ndims - 1):
        element = types.ArrayType(element, containsNull=False)
    return element


@dataclass
class _Model:
    path: str
    tags: list[str]
    signature: str

    def load(self, session: Session) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Its inputs and outputs."""
        signatures = load(session, self.tags, self.path).signature_def
        if self.signature not in signatures:
            raise ValueError(f"{self.path} has no signature {self.signature!r}, only {sorted(signatures)}")
        chosen = signatures[self.signature]
        inputs, outputs = (
            {name: session.graph.get_tensor_by_name(infos[name].name) for name in sorted(infos)}
            for infos in (chosen.inputs, chosen.outputs)
        )
        return inputs, outputs


@dataclass
class _Predictor:
    model: _Model
    columns: dict[str, str]  # For each input.
    batch_size: int

    def __call__(self, partition: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
        rows, names = iter(partition), list(self.columns.values())
        if not (batch := list(islice(rows, self.batch_size))):
            return
        session = Session(graph=Graph())
        try:
            inputs, outputs = self.model.load(session)
            while batch:
                arrays = columns_of([[row[name] for name in names] for row in batch], names)
                feeds = {inputs[name]: _fitted(arrays[column], inputs[name]) for name, column in self.columns.items()}
                results = session.run(outputs, feeds)
                for name, result in results.items():
                    if len(result) != len(batch):
                        raise ValueError(f"The output {name!r} has {len(result)} rows for a batch of {len(batch)}")
                for row, *cells in zip(batch, *(result.tolist() for result in results.values()), strict=True):
                    yield *row, *cells
                batch = list(islice(rows, self.batch_size))
        finally:
            session.close()


def _fitted(column: np.ndarray, tensor: Tensor) -> np.ndarray:
    """A flat array in each row, such as an image's pixels, takes the shape of the input."""
    extents: list[Any] = tensor.shape.as_list()[1:] if tensor.shape.ndims else [None]
    is_flat = column.ndim <= 2 and None not in extents and column[0:1].size == np.prod(extents)
    return column.reshape(len(column), *extents) if is_flat else column


def predict(
    frame: Any,
    export_dir: Path,
    inputs: Mapping[str, str] | None = None,
    signature: str = "serving_default",
    tags: Iterable[str] = ("serve",),
    batch_size: int = 256,
) -> Any:
    """The DataFrame with a further column for each output of a SavedModel, which every executor must be able to read.

    An input comes from the column of its own name, or from the one that `inputs` gives for it.
    """
    from pyspark.sql.types import StructField, StructType

    if batch_size < 1:
        raise ValueError(f"A batch needs at least one row, not {batch_size}")
    path = os.fsdecode(export_dir)
    model = _Model(path if "://" in path else os.path.abspath(path), sorted(tag_set(tags)), signature)
    with Session(graph=Graph()) as session:
        wanted, outputs = model.load(session)
    columns = {name: name for name in wanted} | dict(inputs or {})
    for name, column in columns.items():
        if name not in wanted:
            raise ValueError(f"The signature has no input {name!r}, only {list(wanted)}")
        if column not in frame.columns:
            raise ValueError(f"There is no column {column!r} for the input {name!r}, only {frame.columns}")
    if taken := [name for name in outputs if name in frame.columns]:
        raise ValueError(f"The DataFrame already has a column named like the output {taken[0]!r}")
    added = [StructField(name, _spark_type(name, tensor), nullable=False) for name, tensor in outputs.items()]
    rows = frame.rdd.mapPartitions(_Predictor(model, columns, batch_size))
    return frame.sparkSession.createDataFrame(rows, StructType([*frame.schema.fields, *added]))
