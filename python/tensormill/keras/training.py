"""Model: a Network that can be compiled, trained, evaluated and run on data."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tensormill.framework import nest
from tensormill.framework.graph import graph_of, init_scope
from tensormill.keras import batches, calls, feeding, loops, optimizers
from tensormill.keras.batches import Batch, Source, Workers
from tensormill.keras.callbacks import History
from tensormill.keras.network import Network, tensor_names
from tensormill.keras.objective import Compilation, Settings
from tensormill.keras.saving import files
from tensormill.keras.steps import PREDICT, TEST, TRAIN, Step, Steps

_RUN_ARGUMENTS = {"options", "run_metadata", "feed_dict", "fetches"}


class Model(Network):
    _bookkeeping = Network._bookkeeping | {"loss", "loss_weights", "_run_arguments"}
    _settings: Settings | None = None
    _last_compilation: Compilation | None = None
    _last_steps: Steps | None = None
    _run_arguments: Mapping[str, Any] = {}
    _metrics_hold_epoch = False  # What `fit` or `evaluate` has left in them, which a single batch must not add to.
    optimizer: Any = None
    history: History | None = None
    stop_training = False
    run_eagerly = False

    # Compiling.

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        metrics: Any = None,
        loss_weights: Any = None,
        sample_weight_mode: Any = None,
        weighted_metrics: Any = None,
        target_tensors: Any = None,
        distribute: Any = None,
        **kwargs: Any,
    ) -> None:
        """Fixes the loss, the metrics and which weights are trained. Other keywords are for `Session.run`."""
        kwargs.pop("experimental_run_tf_function", None)
        if kwargs.pop("run_eagerly", False) or distribute is not None:
            raise NotImplementedError("There is no eager execution, and there are no distribution strategies")
        if unknown := kwargs.keys() - _RUN_ARGUMENTS:
            raise TypeError(f"Invalid keyword arguments to `compile`: {sorted(unknown)}")
        with graph_of([self]).as_default():
            self.optimizer = optimizers.get(optimizer)
        self.loss, self.loss_weights, self.sample_weight_mode = loss or {}, loss_weights, sample_weight_mode
        frozen = {layer for layer in self._all_layers() if not layer.trainable}
        settings = Settings(loss, metrics, loss_weights, sample_weight_mode, weighted_metrics, target_tensors, frozen)
        self._last_compilation = self._compiled_with(settings) if self._definition else None
        self._settings, self._run_arguments = settings, kwargs

    def _compiled_with(self, settings: Settings) -> Compilation:
        with graph_of([self]).as_default():
            return Compilation(self, settings)

    @contextmanager
    def _frozen_as(self, frozen: set[Any]) -> Iterator[None]:
        now = {layer: layer._trainable for layer in self._all_layers() if hasattr(layer, "_trainable")}
        try:
            for layer in now:
                layer._trainable = layer not in frozen
            yield
        finally:
            for layer, trainable in now.items():
                layer._trainable = trainable

    def _require_compiled(self) -> Settings:
        if self._settings is None:
            raise RuntimeError("You must compile your model before training or testing it. Use `model.compile`.")
        return self._settings

    def _compilation(self) -> Compilation:
        """A model that has been given more layers or other inputs is compiled again."""
        settings = self._require_compiled()
        if self._definition is None:
            raise ValueError(f"Model {self.name} has no inputs yet. Give it data, as by `fit`.")
        if self._last_compilation is None or self._last_compilation.definition is not self._definition:
            self._last_compilation = self._compiled_with(settings)
        return self._last_compilation

    def _steps(self) -> Steps:
        if self._last_steps is None or self._last_steps.definition is not self._definition:
            self._last_steps = Steps(self)
        return self._last_steps

    @property
    def _is_compiled(self) -> bool:
        return self._settings is not None

    _compile_metrics = property(lambda self: self._require_compiled().metrics or [])
    _compile_weighted_metrics = property(lambda self: self._require_compiled().weighted_metrics)
    total_loss = property(lambda self: self._compilation().usual.total_loss)
    targets = property(lambda self: self._compilation().usual.targets)

    @property
    def metrics(self) -> list[Any]:
        if not (self._is_compiled and self._definition):
            return []
        compilation = self._compilation()
        losses = {f"{name}_loss" for name in self.output_names if len(self.outputs) > 1}
        return [metric for name, metric in compilation.metrics.items() if name not in losses]

    @property
    def metrics_names(self) -> list[str]:
        return self._compilation().names if self._is_compiled and self._definition else ["loss"]

    def reset_metrics(self) -> None:
        self._metrics_hold_epoch = False
        if self._is_compiled and self._definition:
            self._compilation().reset_metrics()

    # Programs call these to build the graph before it is finalized, or before threads share it.

    def _make_train_function(self) -> Step:
        return self._steps().scoring(TRAIN, self._compilation(), self._compilation().usual)

    def _make_test_function(self) -> Step:
        return self._steps().scoring(TEST, self._compilation(), self._compilation().usual)

    def _make_predict_function(self) -> Step | None:
        return self._steps().predict() if self._definition else None

    # Files.

    save = files.save_model
    save_weights = files.save_weights
    load_weights = files.load_weights

    def _checkpoint_parts(self) -> dict[str, Any]:
        """A functional or Sequential model numbers its layers. A subclass has them among its attributes."""
        is_listed = self._is_graph_network or hasattr(self, "_chain")
        weighted = [layer for layer in dict.fromkeys(self.layers) if is_listed and layer.weights]
        parts = {
            key: part for key, part in super()._checkpoint_parts().items() if key not in ("_chain", "_given_input")
        }
        optimizer = self.optimizer.optimizer if isinstance(self.optimizer, optimizers.TFOptimizer) else self.optimizer
        return {f"layer_with_weights-{i}": layer for i, layer in enumerate(weighted)} | parts | {"optimizer": optimizer}

    # From data to batches.

    def _adapt_to(self, x: Any, keeps_vectors: bool) -> Any:
        """Traces a model that has no `Input`, or traces it again if its samples turn out to vary in shape."""
        if self._is_graph_network:
            return x
        structure = feeding.as_structure(x, 1 if keeps_vectors else None)
        if self._definition is None or not self._steps().takes(structure):
            leaves = nest.flatten(structure)
            names = [calls.scope_safe(str(name)) for name in tensor_names(structure, "input")]
            with graph_of([self, *self.weights]).as_default(), init_scope():
                inputs = [*map(feeding.placeholder_for, leaves, names)]
                if len(self.inputs or ()) == len(inputs):
                    self._twin({})(nest.pack_sequence_as(structure, inputs))  # Raises if the layers cannot take them.
                    inputs = [*map(feeding.placeholder_for, leaves, names, self.inputs)]
                self._trace(nest.pack_sequence_as(structure, inputs))
        return feeding.flat_arrays(structure)

    def _batch(self, mode: str, x: Any, y: Any = None, weights: Any = None, classes: Any = None, **how: bool) -> Batch:
        x = self._adapt_to(x, how.get("keeps_vectors", False))
        if mode == PREDICT:
            return self._steps().to_predict(x)
        return self._steps().to_score(mode, self._compilation(), x, y, weights, classes)

    def _parts_of(self, element: Any, mode: str) -> tuple[Any, Any, Any]:
        """The inputs, targets and sample weights in what a generator or a dataset gives."""
        is_grouped = type(element) is tuple or (mode != PREDICT and isinstance(element, list) and len(element) > 1)
        if not is_grouped or (mode == PREDICT and len(element) == len(self.inputs or ()) > 1 and _is_flat(element)):
            return element, None, None
        if not 1 <= len(element) <= 3:
            raise ValueError(f"A batch should be `(x, y)` or `(x, y, sample_weight)`, but has {len(element)} parts.")
        x, y, weights = [*element, None, None][:3]
        return x, y, weights

    def _source(
        self,
        mode: str,
        data: tuple[Any, Any, Any],
        batch_size: int | None,
        steps: int | None,
        workers: Workers,
        shuffle: Any = False,
        classes: Any = None,
    ) -> Source:
        if mode != PREDICT:
            self._require_compiled()
        x, y, weights = data
        steps, is_computed = _count(steps, "steps"), batches.is_computed(x)
        if not is_computed and not batches.is_generated(x):
            return self._arrays(self._batch(mode, *data, classes), batch_size, steps, shuffle)

        def prepare(element: Any) -> Batch:
            return self._batch(mode, *self._parts_of(element, mode), classes, keeps_vectors=is_computed)

        if is_computed and not (batches.is_dataset(x) or hasattr(x, "get_next")):
            return batches.Computed(data, prepare, steps, mode == TRAIN)
        if y is not None or weights is not None:
            raise ValueError("A dataset or a generator gives its own targets and weights, so pass no `y` or weights.")
        if is_computed:
            return batches.Computed(x, prepare, steps, mode == TRAIN)
        return batches.Generated(x, prepare, steps, bool(shuffle), workers, mode == TRAIN)

    def _arrays(self, whole: Batch, batch_size: int | None, steps: int | None, shuffle: Any = False) -> Source:
        batch_size = _count(batch_size, "batch_size")
        if (fixed := self._steps().fixed_batch_size) and whole.arrays:
            if batch_size not in (None, fixed) or whole.size % fixed:
                raise ValueError(
                    f"Model {self.name} takes only batches of {fixed}, so it cannot take {whole.size} samples "
                    f"in batches of {batch_size or fixed}."
                )
            batch_size = fixed
        return batches.Arrays(whole, batch_size, steps, shuffle)

    # Whole data sets.

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int = 1,
        callbacks: Iterable[Any] | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_freq: int | Container[int] = 1,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        *,
        nb_epoch: int | None = None,
    ) -> History:
        epochs = epochs if nb_epoch is None else nb_epoch
        if isinstance(validation_freq, int):
            validation_freq = range(0, epochs + 1, _count(validation_freq, "validation_freq") or 1)
        readers, data = Workers(workers, max_queue_size, use_multiprocessing), (x, y, sample_weight)
        source = self._source(TRAIN, data, batch_size, steps_per_epoch, readers, shuffle, class_weight)
        validation = None
        if validation_data is not None and not (isinstance(validation_data, (list, tuple)) and not validation_data):
            is_listed = isinstance(validation_data, (list, tuple))
            held_out = self._parts_of(tuple(validation_data), TEST) if is_listed else (validation_data, None, None)
            is_arrays = is_listed and not batches.is_computed(held_out[0])
            steps = None if is_arrays and not isinstance(source, batches.Arrays) else validation_steps
            validation = self._source(TEST, held_out, batch_size, steps, readers)
        elif validation_split:
            if not isinstance(source, batches.Arrays):
                raise ValueError("`validation_split` needs arrays. Use `validation_data` with datasets and generators.")
            kept, rest = batches.split(source.whole, validation_split)
            step = self._steps().scoring(TEST, self._compilation(), rest.step.objective)
            source = self._arrays(kept, batch_size, steps_per_epoch, shuffle)
            validation = self._arrays(rest._replace(step=step), batch_size, validation_steps)
        return loops.fit(self, source, validation, range(initial_epoch, epochs), validation_freq, verbose, callbacks)

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: int = 1,
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Iterable[Any] | None = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
    ) -> Any:
        readers = Workers(workers, max_queue_size, use_multiprocessing)
        source = self._source(TEST, (x, y, sample_weight), batch_size, steps, readers)
        return _unlisted(loops.evaluate(self, source, verbose, callbacks))

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: int = 0,
        steps: int | None = None,
        callbacks: Iterable[Any] | None = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
    ) -> Any:
        readers = Workers(workers, max_queue_size, use_multiprocessing)
        source = self._source(PREDICT, (x, None, None), batch_size, steps, readers)
        return _unlisted(loops.predict(self, source, verbose, callbacks))

    def fit_generator(
        self,
        generator: Any,
        steps_per_epoch: int | None = None,
        epochs: int = 1,
        verbose: int = 1,
        callbacks: Iterable[Any] | None = None,
        validation_data: Any = None,
        validation_steps: int | None = None,
        validation_freq: int | Container[int] = 1,
        class_weight: Any = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        shuffle: bool = True,
        initial_epoch: int = 0,
    ) -> History:
        return Model.fit(
            self,
            generator,
            *(None, None, epochs, verbose, callbacks, 0.0, validation_data, shuffle, class_weight, None, initial_epoch),
            *(steps_per_epoch, validation_steps, validation_freq, max_queue_size, workers, use_multiprocessing),
        )

    def evaluate_generator(
        self,
        generator: Any,
        steps: int | None = None,
        callbacks: Iterable[Any] | None = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        verbose: int = 0,
    ) -> Any:
        readers = max_queue_size, workers, use_multiprocessing
        return Model.evaluate(self, generator, None, None, verbose, None, steps, callbacks, *readers)

    def predict_generator(
        self,
        generator: Any,
        steps: int | None = None,
        callbacks: Iterable[Any] | None = None,
        max_queue_size: int = 10,
        workers: int = 1,
        use_multiprocessing: bool = False,
        verbose: int = 0,
    ) -> Any:
        readers = max_queue_size, workers, use_multiprocessing
        return Model.predict(self, generator, None, verbose, steps, callbacks, *readers)

    # Single batches.

    def _on_batch(self, mode: str, data: tuple[Any, Any, Any], classes: Any = None, resets: bool = False) -> Any:
        if mode != PREDICT:
            self._require_compiled()
        if batches.is_computed(data[0]):
            source = self._source(mode, data, None, 1, Workers(), classes=classes)
            source.peek()
            (batch,) = source.epoch()
        else:
            batch = batches.as_fed(self._batch(mode, *data, classes))
        if mode != PREDICT and self._metrics_hold_epoch:
            self.reset_metrics()
        results = batch.step(batch.arrays)
        if resets:
            self.reset_metrics()
        return _unlisted(results)

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None, reset_metrics: bool = True
    ) -> Any:
        return self._on_batch(TRAIN, (x, y, sample_weight), class_weight, reset_metrics)

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, reset_metrics: bool = True) -> Any:
        return self._on_batch(TEST, (x, y, sample_weight), None, reset_metrics)

    def predict_on_batch(self, x: Any) -> Any:
        return self._on_batch(PREDICT, (x, None, None))


def _count(value: Any, argument: str) -> int | None:
    """Programs often pass `samples / batch_size`, which is rounded up."""
    if value is not None and not value > 0:
        raise ValueError(f"`{argument}` must be positive, not {value}")
    return None if value is None else int(-(-value // 1))


def _is_flat(element: Any) -> bool:
    return not any(map(nest.is_nested, element))


def _unlisted(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else results
