"""A model's weights in an HDF5 group: a group for each layer, which lists its arrays in order."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import keras
from tensormill.keras import state
from tensormill.keras.saving import hdf5
from tensormill.keras.saving.hdf5 import Array, Group
from tensormill.ops.variables import Variable

Values = list[tuple[Variable, NDArray[Any]]]

_OWN = "top_level_model_weights"  # For those of no layer. TensorFlow 1 passes over it.


def _in_file_order(layer: Any) -> list[Variable]:
    return layer.trainable_weights + layer.non_trainable_weights


def _own_weights(model: Any) -> list[Variable]:
    in_layers = {weight for layer in model.layers for weight in layer.weights}
    return [weight for weights in model._own_weights() for weight in weights if weight not in in_layers]


def write_version(group: Any) -> None:
    group.attrs.update(backend=b"tensorflow", keras_version=keras.__version__.encode())


def write_variables(group: Any, variables: list[Variable]) -> None:
    hdf5.write_arrays(group, [variable.name for variable in variables], state.batch_get_value(variables))


def write_weights(group: Any, model: Any) -> None:
    names = [layer.name for layer in model.layers]
    if repeated := [name for name, count in Counter(layer.name for layer in set(model.layers)).items() if count > 1]:
        raise ValueError(f'Several layers of {model.name} are named "{repeated[0]}", which HDF5 cannot hold')
    write_version(group)
    hdf5.write_names(group, "layer_names", names)
    for layer in dict.fromkeys(model.layers):
        write_variables(group.require_group(layer.name), _in_file_order(layer))
    if own := _own_weights(model):
        write_variables(group.create_group(_OWN), own)


def _role(name: str) -> str:
    """ "kernel" for "dense/kernel_1:0"."""
    return re.sub(r"(_\d+)?(:\d+(_\d+)?)?$", "", name.rpartition("/")[2])


def _orders(layer: Any, arrays: list[Array]) -> Iterator[list[Variable]]:
    """The orders that the file may have, the likeliest first.

    A nested model lists its trained weights first, so only their names tell which were frozen when it was saved.
    """

    def ending(name: str) -> tuple[str, ...]:
        return *name.split("/")[-2:-1], _role(name)

    named = {ending(weight.name): weight for weight in layer.weights}
    if named.keys() == {ending(array.name) for array in arrays} and len(named) == len(arrays):
        yield [named[ending(array.name)] for array in arrays]
    yield _in_file_order(layer)
    yield layer.weights


def _cudnn_gates(variables: list[Variable], arrays: list[Array], place: int) -> int:
    """4 or 3 if an LSTM's or a GRU's bias is here, with cuDNN's layout on just one side; otherwise 0."""
    if [_role(each.name) for each in variables[max(place - 2, 0) : place + 1]] != [
        "kernel",
        "recurrent_kernel",
        "bias",
    ]:
        return 0
    units, *others = variables[place - 1].shape.as_list()
    shapes = {arrays[place].shape, tuple(variables[place].shape.as_list())}
    if others == [4 * units] and shapes == {(4 * units,), (8 * units,)}:
        return 4
    return 3 if others == [3 * units] and shapes == {(2, 3 * units), (6 * units,)} else 0


def _misfit(variables: list[Variable], arrays: list[Array]) -> str | None:
    if len(variables) != len(arrays):
        return f"it has {len(variables)} weights, but the file has {len(arrays)} for it"
    for place, (variable, array) in enumerate(zip(variables, arrays, strict=True)):
        if not variable.shape.is_compatible_with(array.shape) and not _cudnn_gates(variables, arrays, place):
            return f"{variable.name} has shape {variable.shape}, but {array.name} in the file has shape {array.shape}"
    return None


def _with_other_layout(kernel: NDArray[Any], gates: int, is_cudnn: bool) -> NDArray[Any]:
    """cuDNN's block for a gate has the elements of the transposed matrix, in the shape of the plain one."""
    blocks = np.hsplit(kernel, gates)
    return np.hstack([x.reshape(x.shape[::-1]).T if is_cudnn else x.T.reshape(x.shape) for x in blocks])


def _read(variables: list[Variable], arrays: list[Array]) -> Values:
    values = [array.read() for array in arrays]
    for place, variable in enumerate(variables):
        if gates := _cudnn_gates(variables, arrays, place):
            bias = values[place]
            is_cudnn = len(bias) > variable.shape[0]
            values[place - 2 : place] = (_with_other_layout(x, gates, is_cudnn) for x in values[place - 2 : place])
            if gates == 4:
                bias = bias.reshape(2, -1).sum(0) if is_cudnn else np.tile(bias / 2, 2)
            values[place] = bias.reshape(variable.shape.as_list())
    return list(zip(variables, values, strict=True))


def _values_for(name: str, orders: list[list[Variable]], arrays: list[Array], may_skip: bool) -> Values:
    roles = [_role(array.name) for array in arrays]
    if fitting := [order for order in orders if not _misfit(order, arrays)]:
        return _read(max(fitting, key=lambda order: [_role(each.name) for each in order] == roles), arrays)
    if not may_skip:
        raise ValueError(f"Layer {name} does not fit: {_misfit(orders[0], arrays)}")
    warnings.warn(f"Layer {name} is skipped: {_misfit(orders[0], arrays)}", stacklevel=5)
    return []


def _stored_layers(group: Group) -> dict[str, list[Array]]:
    """Those that have weights. A layer that is listed twice is one layer."""
    if (names := group.names("layer_names")) is None:
        if group.group("layers") or group.group("vars"):
            raise ValueError("it is in Keras 3's format for weights alone. Have Keras 3 save the model as an .h5 file")
        raise ValueError("it holds no Keras weights")
    layers = {}
    for name in names:
        if (stored := group.group(name)) is None or stored.names("weight_names") is None:
            raise ValueError(f"it lists a layer {name}, but lacks its weights")
        layers[name] = stored.arrays()
    return {name: arrays for name, arrays in layers.items() if arrays}


def _convolution_kernels(model: Any) -> set[Variable]:
    """Those that Theano keeps mirrored."""
    kinds = "Conv1D", "Conv2D", "Conv3D", "Conv2DTranspose", "ConvLSTM2D"
    layers = [layer for layer in model._all_layers() if type(layer).__name__ in kinds]
    return {weight for layer in layers for weight in layer.weights if weight.shape.rank > 2}


def _mirrored(kernel: NDArray[Any]) -> NDArray[Any]:
    return np.flip(kernel, tuple(range(kernel.ndim - 2)))


def read_weights(group: Group, model: Any, by_name: bool = False, skip_mismatch: bool = False) -> Values:
    """A value for each weight, or with `by_name` for those of the layers that the file has. It changes nothing."""
    stored, layers = _stored_layers(group), list(dict.fromkeys(model.layers))
    if by_name:
        pairs = [(layer, stored[layer.name]) for layer in layers if layer.name in stored]
        if stored and not pairs:
            warnings.warn(f"No layer of {model.name} has the name of one in the file: nothing is loaded", stacklevel=4)
    elif len(layers := [layer for layer in layers if layer.weights]) == len(stored):
        pairs = list(zip(layers, stored.values(), strict=True))
    else:
        advice = "To load only some, use `by_name=True`" if model.built else "Build the model first, or call it"
        raise ValueError(f"it has {len(stored)} layers with weights, but {model.name} has {len(layers)}. {advice}")
    values: Values = []
    for layer, arrays in pairs:
        values += _values_for(layer.name, list(_orders(layer, arrays)), arrays, skip_mismatch)
    if own := _own_weights(model):
        if (top := group.group(_OWN)) is not None:
            values += _values_for(model.name, [own], top.arrays(), by_name)
        elif not by_name:
            warnings.warn(f"The file lacks {own[0].name}, since TensorFlow 1 saves only layers' weights", stacklevel=4)
    kernels = _convolution_kernels(model) if group.text("backend") == "theano" else set()
    return [(variable, _mirrored(value) if variable in kernels else value) for variable, value in values]
