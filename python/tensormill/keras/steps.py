"""A model's steps, for training, testing and predicting, and which of them some data needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensormill.client.session import Session
from tensormill.framework import nest
from tensormill.framework.graph import name_scope
from tensormill.keras import calls, feeding, state
from tensormill.keras.batches import Batch
from tensormill.keras.objective import Compilation, Objective
from tensormill.ops.sources import group
from tensormill.ops.variables import global_variables

TRAIN, TEST, PREDICT = "train", "test", "predict"


class Step:
    """Feeds `placeholders`, runs `updates`, and gives the values of `results`."""

    def __init__(
        self,
        placeholders: Sequence[Any],
        results: Sequence[Any],
        updates: Sequence[Any],
        constants: Mapping[Any, Any],
        run_arguments: Mapping[str, Any],
    ) -> None:
        self.placeholders, self.results = list(placeholders), list(results)
        self.constants = {**constants, **run_arguments.get("feed_dict", {})}
        self.objective: Objective | None = None
        self.updates = [group(*updates)] if updates else []
        self._fetches = self.results, self.updates, run_arguments.get("fetches", [])
        self._options, self._metadata = run_arguments.get("options"), run_arguments.get("run_metadata")

    def feeds(self, arrays: Sequence[Any]) -> dict[Any, Any]:
        feeds = dict(zip(self.placeholders, arrays, strict=True))
        feeds.update(self.constants)
        return feeds

    def run(self, session: Session, arrays: Sequence[Any]) -> list[Any]:
        return session.run(self._fetches, self.feeds(arrays), self._options, self._metadata)[0]

    def __call__(self, arrays: Sequence[Any]) -> list[Any]:
        return self.run(state.get_session(self.results), arrays)


class Steps:
    """Those of one call of a model. Each is built when it is first needed."""

    def __init__(self, model: Any) -> None:
        self._model, self.definition = model, model._definition
        given = self.definition.input_tensors
        fed = [index for index, x in enumerate(model.inputs) if feeding.is_fed(x)]
        self._inputs = [model.inputs[index] for index in fed]
        self._names = [model.input_names[index] for index in fed]
        self._keys = sorted(given) if isinstance(given, Mapping) and len(given) == len(fed) else self._names
        self._shapes = [calls.shapes_of(x) for x in self._inputs]
        self._ranks = [x.shape.rank for x in self._inputs]
        self._predict: Step | None = None

    def takes(self, structure: Any) -> bool:
        """Whether the arrays of `feeding.as_structure` suit the inputs."""
        shapes = [leaf.shape for leaf in nest.flatten(structure)]
        return len(shapes) == len(self._shapes) and all(map(feeding.fits, shapes, self._shapes))

    @property
    def fixed_batch_size(self) -> int | None:
        return next((shape[0] for shape in self._shapes if shape and shape[0] is not None), None)

    def predict(self) -> Step:
        if self._predict is None:
            with self._model.graph.as_default():
                self._predict = Step(self._inputs, self._model.outputs, self._state_updates(), {}, {})
        return self._predict

    def _state_updates(self) -> list[Any]:
        return self._model._effects_of([self.definition], self._model.state_updates)

    def scoring(self, mode: str, compilation: Compilation, objective: Objective) -> Step:
        if mode not in objective.steps:
            graph = self._model.graph
            with graph.as_default(), name_scope("training" if mode == TRAIN else "evaluation"):
                updates = self._training_updates(compilation, objective) if mode == TRAIN else self._state_updates()
                phase = state.phase_placeholder(graph) if mode == TRAIN else None
                constants = {} if phase is None else {phase: np.array(True)}
                placeholders = self._inputs + objective.placeholders
                step = Step(placeholders, objective.results, updates, constants, self._model._run_arguments)
            step.objective, objective.steps[mode] = objective, step
        return objective.steps[mode]

    def _training_updates(self, compilation: Compilation, objective: Objective) -> list[Any]:
        known = len(global_variables())
        updates = self._model.optimizer.get_updates(loss=objective.total_loss, params=compilation.trained)
        for variable in global_variables()[known:]:
            state.track_variable(variable)
        assigned = [each[0].assign(each[1]) if isinstance(each, tuple) else each for each in updates]
        return assigned + compilation.updates

    def _input_arrays(self, x: Any) -> list[Any]:
        by_key = isinstance(x, Mapping) and all(key in x for key in self._keys)
        arrays = feeding.match(x, self._keys if by_key else self._names, self._ranks, "input")
        for array, shape, name in zip(arrays, self._shapes, self._names, strict=True):
            feeding.check_shape(array, shape, name, "input")
        return arrays

    def to_predict(self, x: Any) -> Batch:
        arrays = self._input_arrays(x)
        return Batch(self.predict(), arrays, feeding.count_samples(arrays, self._names))

    def to_score(self, mode: str, compilation: Compilation, x: Any, y: Any, weights: Any, classes: Any) -> Batch:
        arrays, heads = self._input_arrays(x), compilation.fed_heads
        names = [head.name for head in heads]
        if isinstance(y, (list, tuple)) and len(names) < len(y) == len(compilation.output_names):
            y = dict(zip(compilation.output_names, y, strict=True))  # Outputs without a loss may be given None.
        ranks = [1 if head.output.shape.rank == 1 else None for head in heads]
        targets = feeding.match(y, names, ranks, "target")
        given = zip(targets, feeding.sample_weights(weights, names), feeding.class_weights(classes, names), strict=True)
        form, weight_arrays, labels = {}, [], [*self._names, *(f"the target of {name}" for name in names)]
        for head, (target, weight, by_class) in zip(heads, given, strict=True):
            head.check_targets(target)
            if weight is not None:
                head.check_weights(weight)
            if by_class:
                weight = feeding.weights_of_classes(target, by_class) * (1.0 if weight is None else weight)
            if weight is not None:
                weight_arrays.append(weight)
                labels.append(f"the sample weight of {head.name}")
            form[head.name] = len(target.shape), None if weight is None else weight.ndim
        arrays += targets + weight_arrays
        size = feeding.count_samples(arrays, labels)
        whole_form = tuple(form.get(head.name, (head.output.shape.rank, None)) for head in compilation.heads)
        return Batch(self.scoring(mode, compilation, compilation.objective(whole_form)), arrays, size)
