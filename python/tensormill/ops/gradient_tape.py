"""`tf.GradientTape` in a graph. The tape is the nodes that were made while it recorded."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensormill import raw_ops
from tensormill.framework import nest
from tensormill.framework.exports import export
from tensormill.framework.graph import GraphKeys, Operation, get_default_graph
from tensormill.framework.tensor import Tensor
from tensormill.ops.gradients import UnconnectedGradients, gradients, jacobian
from tensormill.ops.variables import Variable


def _tensors_of(source: Any) -> list[Tensor]:
    """Those through which ops may use it."""
    return [source._variable, source._snapshot] if isinstance(source, Variable) else [source]


@export("GradientTape")
class GradientTape:
    """Differentiates what is computed inside its `with` block, by trainable variables and by what it watches."""

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._graph = get_default_graph()
        self._start: int | None = None  # While it records: the first node that is not yet in `_nodes`.
        self.reset()

    def reset(self) -> None:
        self._nodes: list[int] = []
        self._watched: list[Any] = []
        self._is_spent = False
        if self._start is not None:
            self._start = self._graph._core.size

    def __enter__(self) -> GradientTape:
        if self._start is not None:
            raise ValueError("Tape is already recording.")
        self._graph = get_default_graph()
        self._start = self._graph._core.size
        return self

    def __exit__(self, *exception: object) -> None:
        self._nodes = self._recorded_ids()
        self._start = None

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        if self._start is None:
            raise RuntimeError("Trying to stop recording a tape which is not recording.")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def watch(self, tensor: Any) -> None:
        for each in nest.flatten(tensor):
            if not isinstance(each, (Tensor, Variable)):
                raise ValueError(f"Only a tensor or a variable can be watched, not {each!r}")
            self._watched.append(each)

    def _recorded_ids(self) -> list[int]:
        return self._nodes if self._start is None else [*self._nodes, *range(self._start, self._graph._core.size)]

    def _operations(self) -> list[Operation]:
        return [self._graph.operation_of(self._graph._core.node(index)) for index in self._recorded_ids()]

    def watched_variables(self) -> tuple[Variable, ...]:
        used = {tensor for op in self._operations() for tensor in op.inputs}
        trainable = self._graph.get_collection(GraphKeys.TRAINABLE_VARIABLES) if self._watches_variables else []
        accessed = [each for each in trainable if not used.isdisjoint(_tensors_of(each))]
        return tuple(dict.fromkeys(each for each in (*self._watched, *accessed) if isinstance(each, Variable)))

    def _followed(self, sources: list[Any]) -> tuple[set[Tensor], list[Tensor]]:
        """The tensors that depend on what is watched, and those before the tape at which a gradient stops."""
        if self._is_spent:
            raise RuntimeError("GradientTape.gradient can only be called once on non-persistent tapes.")
        self._is_spent = not self._persistent
        variables = [x for x in sources if isinstance(x, Variable)]
        watched = [*self._watched, *self.watched_variables()]
        watched += [x for x in variables if x.trainable and self._watches_variables]
        followed = {tensor for each in watched for tensor in _tensors_of(each)}
        operations = dict.fromkeys(self._operations())
        for op in operations:
            if not followed.isdisjoint(op.inputs):
                followed.update(op.outputs)
        snapshots = {x._snapshot for x in variables}
        ends = (x for op in operations for x in op.inputs if x.op not in operations and x not in snapshots)
        return followed, list(dict.fromkeys(ends))

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """Has the structure of `sources`."""
        xs, ys = nest.flatten(sources), nest.flatten(target)
        seeds = [None] * len(ys) if output_gradients is None else nest.flatten(output_gradients)
        followed, ends = self._followed(xs)
        chosen = [x for x in xs if _tensors_of(x)[0] in followed]
        seeded = [(y, seed) for y, seed in zip(ys, seeds, strict=True) if _tensors_of(y)[0] in followed]
        found = {}
        if chosen and seeded:
            ys, seeds = map(list, zip(*seeded, strict=True))
            found = dict(zip(chosen, gradients(ys, chosen, seeds, stop_gradients=ends), strict=True))
        is_zero = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        results = [raw_ops.ZerosLike(x) if found.get(x) is None and is_zero else found.get(x) for x in xs]
        return nest.pack_sequence_as(sources, results)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """Each has the shape `target.shape + source.shape`."""
        xs = nest.flatten(sources)
        followed, ends = self._followed(xs)
        is_zero = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO

        def of(x: Any) -> Tensor | None:
            is_followed = target in followed and _tensors_of(x)[0] in followed
            if is_followed and gradients(target, x, stop_gradients=ends)[0] is not None:
                return jacobian(target, x, stop_gradients=ends)
            return jacobian(raw_ops.StopGradient(target), x, unconnected_gradients="zero") if is_zero else None

        return nest.pack_sequence_as(sources, [of(x) for x in xs])
