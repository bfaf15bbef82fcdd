"""Sessions. The engine walks the fetches and feeds, and calls back here for whatever is not a plain tensor or array."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import _core
from tensormill.client.devices import DeviceAttributes, attributes_of, session_options
from tensormill.client.timeline import TraceEvent, record_trace
from tensormill.errors import OpError, OutOfRangeError
from tensormill.framework import defaults, nest
from tensormill.framework.arrays import cast_array
from tensormill.framework.exports import export, export_proto
from tensormill.framework.graph import Graph, GraphKeys, Operation, get_default_graph
from tensormill.framework.indexed_slices import IndexedSlices, IndexedSlicesValue
from tensormill.framework.sparse_tensor import SparseTensor, SparseTensorValue
from tensormill.framework.tensor import Tensor, is_tensor

export_proto("ConfigProto", "GPUOptions", "GraphOptions", "OptimizerOptions", "RunOptions", "RunMetadata")


@export("Session")
class Session:
    """Runs steps of a graph, and holds its variables and queues. Any thread may use it."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"graph must be a tf.Graph, but got {type(graph).__name__}")
        if not isinstance(target, (str, bytes)):
            raise TypeError(f"target must be a string, but got {type(target).__name__}. Did you mean `config=`?")
        self.graph = graph or get_default_graph()
        self.sess_str = target
        self._closed = False
        self._contexts = ExitStack()
        self._producer_errors: dict[Tensor, Any] = {}  # Why a queue runner gave up, by the handle of its queue.
        self._core = _core.Session(self.graph._core, _options_for(target, config))

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def(add_shapes=False)

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        """Runs one step, and gives `fetches` with an array in place of each tensor and None for each operation."""
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")
        try:
            if options is None:
                return self._core.run(self, fetches, feed_dict, 0, None)
            trace: list[TraceEvent] | None = [] if options.trace_level and run_metadata is not None else None
            results = self._core.run(self, fetches, feed_dict, options.timeout_in_ms, trace)
            if trace is not None:
                record_trace(self.graph, trace, run_metadata.step_stats)
            return results
        except OpError as error:
            if node := self.graph._core.find(error.node_name):
                error.op = self.graph.operation_of(node)
            if isinstance(error, OutOfRangeError) and error.op is not None:
                for queue in filter(self._producer_errors.__contains__, error.op.inputs):
                    raise self._producer_errors[queue] from None
            raise

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function that runs `fetches`, with its arguments fed to `feed_list`."""
        if feed_list is not None and not isinstance(feed_list, (list, tuple)):
            raise TypeError("`feed_list` must be a list or tuple.")
        keys = [self.graph.as_graph_element(key, allow_operation=False) for key in feed_list or ()]

        def step(*values: Any, **options: Any) -> Any:
            if len(values) != len(keys) or (options and not accept_options):
                raise TypeError(f"The callable takes {len(keys)} values, but got {len(values) + len(options)}")
            return self.run(fetches, dict(zip(keys, values, strict=True)), **options)

        return step

    def list_devices(self) -> list[DeviceAttributes]:
        return attributes_of(self._core.devices())

    @staticmethod
    def reset(target: str | bytes, containers: Sequence[str | bytes] | None = None, config: Any = None) -> None:
        """On the cluster of `target`: ends the sessions, and frees the variables and shared queues of `containers`."""
        if target:
            _core.reset_containers(_options_for(target, config), [os.fsdecode(name) for name in containers or ()])

    def as_default(self) -> AbstractContextManager[Session]:
        """Makes it the session of `eval()` and `run()`, without closing it afterwards."""
        return defaults.sessions.pushed(self)

    def close(self) -> None:
        """Cancels the steps in progress and frees the variables."""
        self._closed = True
        self._core.close()

    def __enter__(self) -> Session:
        self._contexts.enter_context(self.graph.as_default())
        self._contexts.enter_context(self.as_default())
        return self

    def __exit__(self, *exception: object) -> None:
        self._contexts.close()
        self.close()

    # What the engine calls.

    def _on_long_step(self, node_ids: list[int], feeds: list[_core.Output]) -> None:
        """Lets each queue runner say whether the step may be waiting for it."""
        if not (runners := self.graph.get_collection(GraphKeys.QUEUE_RUNNERS)):
            return
        fed = set(map(self.graph.tensor_of, feeds))
        pending = [self.graph.operation_of(self.graph._core.node(index)) for index in node_ids]
        needed: set[Operation] = set()
        while pending:
            if (op := pending.pop()) not in needed:
                needed.add(op)
                pending += [tensor.op for tensor in op.inputs if tensor not in fed] + op.control_inputs
        for runner in runners:
            if hasattr(runner, "_warn_if_idle"):
                runner._warn_if_idle(self, needed)

    def _on_growing_graph(self, steps: int) -> None:
        newest = self.graph._core.node(self.graph._core.size - 1)
        logging.getLogger("tensorflow").warning(
            "The graph has grown before each of %d steps, which costs time and memory. Its newest op, %r, was made at "
            "%s. Build ops once, outside the loop, and feed what changes; graph.finalize() makes growth an error.",
            steps,
            newest.name,
            newest.source,
        )

    def _expand_fetch(self, fetch: Any) -> tuple[Any, Callable[[Any], Any] | None]:
        """Simpler fetches to run in place of this one, and what makes its result from theirs."""
        if isinstance(fetch, IndexedSlices):
            parts = [part for part in (fetch.values, fetch.indices, fetch.dense_shape) if part is not None]
            return parts, lambda values: IndexedSlicesValue(*[*values, None][:3])
        if isinstance(fetch, SparseTensor):
            return list(fetch.parts), SparseTensorValue._make
        if hasattr(fetch, "_as_fetch"):
            return fetch._as_fetch()
        if nest.is_nested(fetch):
            return list(fetch.values() if isinstance(fetch, Mapping) else fetch), lambda items: nest.like(fetch, items)
        try:
            return self.graph.as_graph_element(fetch), None
        except TypeError:
            raise TypeError(f"Fetch argument {fetch!r} has invalid type {type(fetch)}") from None
        except (KeyError, ValueError) as error:
            raise ValueError(f"Fetch argument {fetch!r} cannot be interpreted as a Tensor. {error.args[0]}") from None

    def _expand_feed(self, key: Any, value: Any) -> list[tuple[Any, Any]]:
        """Simpler keys and their values, to feed in place of this one."""
        if isinstance(key, IndexedSlices):
            parts = zip((key.values, key.indices, key.dense_shape), value, strict=False)
            return [(part, item) for part, item in parts if part is not None]
        if isinstance(key, SparseTensor):
            key = key.parts
        if isinstance(key, tuple):
            if not isinstance(value, (list, tuple, np.ndarray)) or len(value) != len(key):
                raise ValueError(f"The feed for {key} must be a sequence of {len(key)} values")
            return list(zip(key, value, strict=True))
        try:
            return [(self.graph.as_graph_element(key, allow_operation=False), value)]
        except (KeyError, TypeError, ValueError) as error:
            raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error.args[0]}") from None

    def _convert_feed(self, tensor: Tensor, value: Any) -> NDArray[Any]:
        """`value` as an array of the tensor's dtype and shape."""
        try:
            if is_tensor(value):
                raise TypeError("The value of a feed cannot be a tf.Tensor object")
            array = cast_array(value, tensor.dtype.base_dtype)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Cannot feed Tensor {tensor.name!r}: {error}{_origin(tensor)}") from None
        if not tensor._admits(array.shape):
            raise ValueError(
                f"Cannot feed value of shape {array.shape} for Tensor {tensor.name!r}, "
                f"which has shape '{tensor.shape}'{_origin(tensor)}"
            )
        return array


def _options_for(target: str | bytes, config: Any) -> _core.SessionOptions:
    options = session_options(config)
    options.target = os.fsdecode(target)
    return options


def _origin(tensor: Tensor) -> str:
    return f"\n  defined at {tensor.op._node.source}"


@export("InteractiveSession")
class InteractiveSession(Session):
    """A session that is the default from its creation until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        self._contexts.enter_context(self.as_default())
        if graph is not None:
            self._contexts.enter_context(graph.as_default())

    def close(self) -> None:
        self._contexts.close()
        super().close()
