"""One model on several GPUs."""

from __future__ import annotations

from typing import Any

from tensormill import keras
from tensormill.client.devices import list_local_devices
from tensormill.framework import nest
from tensormill.framework.graph import device, graph_of, name_scope
from tensormill.keras.layer import Layer
from tensormill.ops import array


class BatchPart(Layer):
    """One of `parts` runs of a batch's samples, which differ in length by at most one."""

    def __init__(self, index: int, parts: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.index, self.parts = index, parts

    def call(self, inputs: Any) -> Any:
        size = array.shape(inputs)[0]
        return inputs[size * self.index // self.parts : size * (self.index + 1) // self.parts]


def multi_gpu_model(model: Any, gpus: Any, cpu_merge: bool = True, cpu_relocation: bool = False) -> Any:
    """A model that shares each batch among `gpus`, which is a count or a list of numbers. Save the original."""
    numbers = list(gpus) if isinstance(gpus, (list, tuple)) else list(range(gpus))
    if len(numbers) < 2:
        raise ValueError(f"`multi_gpu_model` needs at least two GPUs. Received: gpus={gpus}")
    count = sum(each.device_type == "GPU" for each in list_local_devices())
    if not all(0 <= number < count for number in numbers):
        raise ValueError(f"`multi_gpu_model` needs the GPUs {numbers}, but this machine has {count}")
    with graph_of([model]).as_default():
        if cpu_relocation:
            with device("/cpu:0"):
                original, model = model, keras.models.clone_model(model)
            model.set_weights(original.get_weights())
        towers = []
        for index, number in enumerate(numbers):
            with device(f"/gpu:{number}"), name_scope(f"replica_{number}"):
                parts = [BatchPart(index, len(numbers))(x) for x in model.inputs]
                towers.append(nest.flatten(model(parts if parts[1:] else parts[0])))
        with device("/cpu:0" if cpu_merge else f"/gpu:{numbers[0]}"):
            columns = zip(model.output_names, *towers, strict=True)
            return keras.Model(
                model.inputs, [keras.layers.Concatenate(0, name=name)(parts) for name, *parts in columns]
            )
