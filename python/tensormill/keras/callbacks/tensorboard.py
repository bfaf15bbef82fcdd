"""The callback that writes event files."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

from tensormill import protos
from tensormill.framework import nest
from tensormill.framework.graph import name_scope
from tensormill.framework.tensor import Tensor, convert_to_tensor
from tensormill.keras import batches, state
from tensormill.keras.callbacks.base import Callback, Logs
from tensormill.ops import array
from tensormill.ops.gradients import gradients
from tensormill.summary import ops as summary
from tensormill.summary.events import FileWriter


def _as_images(weight: Any) -> Tensor | None:
    """A vector or a matrix is one image, and each filter of a convolution is another."""
    shape = [extent for extent in weight.shape.as_list() if extent != 1]
    if weight.shape.rank == 4:
        return array.reshape(array.transpose(weight, [2, 3, 0, 1]), [-1, *weight.shape.as_list()[:2], 1])
    return array.reshape(weight, [1, math.prod(shape[:1]), -1, 1]) if len(shape) <= 2 else None


class TensorBoard(Callback):
    """Scalars are tagged "epoch_loss" and, with `update_freq`, "batch_loss".

    Histograms of outputs and gradients are of the first `batch_size` samples of the validation arrays.
    """

    def __init__(
        self,
        log_dir: Any = "./logs",
        histogram_freq: int = 0,
        batch_size: int = 32,
        write_graph: bool = True,
        write_grads: bool = False,
        write_images: bool = False,
        embeddings_freq: int = 0,
        embeddings_layer_names: Any = None,
        embeddings_metadata: Any = None,
        embeddings_data: Any = None,
        update_freq: str | int = "epoch",
        profile_batch: int = 2,
    ) -> None:
        if embeddings_freq:
            raise NotImplementedError("The TensorBoard callback writes no embeddings. Use contrib's projector.")
        self.log_dir, self.histogram_freq, self.batch_size = os.fspath(log_dir), histogram_freq, batch_size
        self.write_graph, self.write_grads, self.write_images = write_graph, write_grads, write_images
        self.update_freq = 1 if update_freq == "batch" else update_freq
        self._batches = self._samples = self._samples_at_last_write = 0
        self._validation: batches.Batch | None = None
        self._summaries: tuple[Any, list[Tensor]] | None = None  # With the step that they were made for.
        if update_freq != "epoch":
            vars(self).setdefault("on_train_batch_end", self._count_batch)

    def set_model(self, model: Any) -> None:
        self.model, self._summaries = model, None
        self.writer = FileWriter(self.log_dir, model.graph if self.write_graph else None)

    def _write_scalars(self, prefix: str, logs: dict[str, Any], step: int) -> None:
        scalars = {name: value for name, value in logs.items() if name not in ("batch", "size") and np.size(value) == 1}
        values = [{"tag": prefix + name, "simple_value": np.asarray(value).item()} for name, value in scalars.items()]
        self.writer.add_summary(protos.Summary(value=values), step)

    def _count_batch(self, batch: int, logs: dict[str, Any]) -> None:
        self.on_batch_end(batch, logs)
        self._samples += logs.get("size", 1)
        if self._samples - self._samples_at_last_write >= int(self.update_freq):
            self._samples_at_last_write = self._samples
            self._write_scalars("batch_", logs, self._batches)
        self._batches += 1

    def _make_summaries(self, step: Any) -> list[Tensor]:
        values = {weight.name.replace(":", "_"): weight for weight in self.model.weights}
        images = {name: _as_images(weight) for name, weight in values.items() if self.write_images}
        if step is not None and self.model._is_graph_network:
            for node in self.model._topology.nodes:
                outputs = [
                    y for y in nest.flatten(node.output_tensors) if isinstance(y, Tensor) and y.dtype.is_floating
                ]
                suffixes = [""] if len(outputs) == 1 else [f"_{index}" for index in range(len(outputs))]
                values.update((f"{node.outbound_layer.name}_out{s}", y) for s, y in zip(suffixes, outputs, strict=True))
        if step is not None and self.write_grads:
            trained = self.model.trainable_weights
            for weight, gradient in zip(trained, gradients(step.objective.total_loss, trained), strict=True):
                if gradient is not None:
                    values[f"{weight.name.replace(':', '_')}_grad"] = convert_to_tensor(gradient)
        with name_scope(None):
            made = [summary.histogram(name, value, collections=()) for name, value in values.items()]
            return made + [summary.image(name, x, collections=()) for name, x in images.items() if x is not None]

    def _write_histograms(self, epoch: int) -> None:
        step, feeds = None, {}
        if self._validation is not None:
            size = self.model._steps().fixed_batch_size or self.batch_size
            step, arrays, _ = next(batches.Arrays(self._validation, size, None, False).epoch())
            feeds = step.feeds(arrays)
        if self._summaries is None or self._summaries[0] is not step:
            with self.model.graph.as_default():
                self._summaries = step, self._make_summaries(step)
        for serialized in state.get_session(self.model.outputs).run(self._summaries[1], feeds):
            self.writer.add_summary(serialized, epoch)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._write_scalars("epoch_", logs or {}, epoch if self.update_freq == "epoch" else self._samples)
        if self.histogram_freq and epoch % self.histogram_freq == 0:
            self._write_histograms(epoch)

    def on_train_end(self, logs: Logs = None) -> None:
        self.writer.close()
