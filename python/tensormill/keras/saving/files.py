"""Saving and loading a model or its weights, in the format that the arguments or the file call for."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tensormill.files import gfile
from tensormill.keras import serialization, state
from tensormill.keras.saving import checkpoints, hdf5, saved_models, training_state, weights
from tensormill.keras.saving.replacement import ModelFolder
from tensormill.keras.saving.versions import Version, check_masks, translated, version_of, warn_of_forgotten_options
from tensormill.models.loader import contains_saved_model

CustomObjects = Mapping[str, Any] | None

_HDF5_SUFFIXES = ".h5", ".hdf5", ".keras"


def _is_hdf5(filepath: Any, save_format: str | None, by_default: bool) -> bool:
    is_implied = not hdf5.is_path(filepath) or os.fsdecode(filepath).endswith(_HDF5_SUFFIXES)
    if save_format is None:
        return is_implied or by_default
    if save_format.lower() not in ("h5", "hdf5", "keras", "tf", "tensorflow"):
        raise ValueError(f'Unknown format "{save_format}". Was expecting one of "tf" and "h5".')
    is_chosen = save_format.lower() not in ("tf", "tensorflow")
    if is_implied and not is_chosen:
        raise ValueError(f'save_format="tf" was given, but {hdf5.name_of(filepath)} looks like an HDF5 file')
    return is_chosen


def _may_write(path: Any, overwrite: bool) -> bool:
    if overwrite or not hdf5.is_path(path) or not gfile.exists(path):
        return True
    try:
        return input(f"{os.fsdecode(path)} already exists. Overwrite it? [y/n] ").strip().lower() in ("y", "yes")
    except (EOFError, OSError):
        raise FileExistsError(f"{os.fsdecode(path)} already exists, and `overwrite` is false") from None


@contextmanager
def _trusting(custom_objects: CustomObjects, safe_mode: bool) -> Iterator[None]:
    is_allowed = not safe_mode or serialization.is_stored_code_allowed()
    with serialization.custom_object_scope(custom_objects), serialization.allowing_stored_code(is_allowed):
        yield


@contextmanager
def _blaming(subject: str, advice: str = "") -> Iterator[None]:
    """A config of the wrong form shows as any of these errors, from wherever it is used."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{subject}: {str(error).removesuffix('.')}.{advice}") from error.__cause__
    except (TypeError, LookupError, AttributeError, RecursionError, NotImplementedError, OverflowError) as error:
        cause = None if isinstance(error, RecursionError) else error
        raise ValueError(f"{subject}: {type(error).__name__}: {error!s:.300}.{advice}") from cause


# Configs.


def model_from_config(config: Any, custom_objects: CustomObjects = None, *, safe_mode: bool = True) -> Any:
    """Unless `safe_mode` is false, no code that the config holds or names is run."""
    if not isinstance(config, Mapping):
        raise TypeError("`model_from_config` expects a dictionary. For a list of layers, use `Sequential.from_config`.")
    with _trusting(custom_objects, safe_mode), _blaming("Cannot build the model"):
        return _built_from(config, version_of(config))


def _built_from(config: Any, version: Version) -> Any:
    if version.number < (2,):
        raise ValueError(f"it is from Keras {version.text}. Load and save it once with Keras 2")
    model = serialization.deserialize("layer", translated(config, version))
    check_masks(model, version)
    warn_of_forgotten_options(config, version)
    return model


def _compile(model: Any, config: Any, version: Version) -> None:
    with _blaming("its training config cannot be used", " To predict with it, load it with `compile=False`."):
        training_state.compile_from(model, config, version)


# Weights.


def save_weights(model: Any, filepath: Any, overwrite: bool = True, save_format: str | None = None) -> None:
    if not model.built and not model.weights:
        raise ValueError(f"Model {model.name} has no weights yet. Build it first, or give it data.")
    if not _is_hdf5(filepath, save_format, False):
        if _may_write(f"{os.fsdecode(filepath)}.index", overwrite):
            checkpoints.save_checkpoint(model, os.fsdecode(filepath))
    elif _may_write(filepath, overwrite):
        with hdf5.writing(filepath) as root:
            weights.write_weights(root, model)


def _checkpoint_at(filepath: Any) -> str | None:
    if not hdf5.is_path(filepath) or (path := os.fsdecode(filepath)).endswith(_HDF5_SUFFIXES):
        return None
    prefixes = [path]
    if gfile.isdir(path):
        prefixes.append(os.path.join(ModelFolder(path).whole_model(), saved_models.VARIABLES_PREFIX))
    return next((x for x in prefixes if gfile.exists(f"{x}.index")), None)


def load_weights(
    model: Any, filepath: Any, by_name: bool = False, skip_mismatch: bool = False, *, safe_mode: bool = True
) -> Any:
    if skip_mismatch and not by_name:
        raise ValueError("`skip_mismatch` needs `by_name=True`")
    with _trusting(None, safe_mode), _blaming(f"Cannot load {hdf5.name_of(filepath)}"):
        if (prefix := _checkpoint_at(filepath)) is not None:
            if by_name:
                raise ValueError("`by_name` is for HDF5 files, and this is a checkpoint")
            return checkpoints.load_checkpoint(model, prefix)
        with hdf5.reading(filepath) as root:
            group = root if root.names("layer_names") is not None else root.group("model_weights") or root
            state.batch_set_value(weights.read_weights(group, model, by_name, skip_mismatch))
    return None


# Models.


def _config_text(model: Any, include_optimizer: bool) -> str | None:
    """A model that has no config can still be served."""
    try:
        described = json.loads(model.to_json())
    except (NotImplementedError, ValueError, TypeError) as error:
        warnings.warn(f"The SavedModel will serve, but `load_model` cannot rebuild it: {error}", stacklevel=3)
        return None
    training = training_state.training_config(model) if include_optimizer else None
    return json.dumps(described | ({"training_config": training} if training else {}))


def save_model(
    model: Any,
    filepath: Any,
    overwrite: bool = True,
    include_optimizer: bool = True,
    save_format: str | None = None,
    signatures: Any = None,
) -> None:
    """Writes an HDF5 file, or with `save_format="tf"` a SavedModel. If it fails, what was there is still there."""
    if signatures is not None:
        raise NotImplementedError("`signatures` takes tf.function. Use `export_saved_model` and its `input_signature`")
    is_hdf5 = _is_hdf5(filepath, save_format, True)
    if not _may_write(filepath, overwrite):
        return
    if not is_hdf5:
        return saved_models.export(model, os.fsdecode(filepath), _config_text(model, include_optimizer))
    if not model.built:
        raise ValueError(f"Model {model.name} has no weights yet. Build it first, or give it data.")
    config = serialization.serialize(model)
    training = training_state.training_config(model) if include_optimizer else None
    with hdf5.writing(filepath) as root:
        weights.write_version(root)
        root.attrs["model_config"] = json.dumps(config).encode()
        weights.write_weights(root.create_group("model_weights"), model)
        if training:
            root.attrs["training_config"] = json.dumps(training).encode()
            if model.optimizer.weights:
                weights.write_variables(root.create_group("optimizer_weights"), model.optimizer.weights)


def export_saved_model(
    model: Any,
    saved_model_path: Any,
    custom_objects: CustomObjects = None,
    as_text: bool = False,
    input_signature: Any = None,
    serving_only: bool = False,
) -> None:
    """Writes a SavedModel with the tag "serve". `input_signature` has a TensorSpec for each input."""
    has_config = not serving_only or model._is_graph_network
    config = _config_text(model, False) if has_config else None
    saved_models.export(model, os.fsdecode(saved_model_path), config, input_signature, as_text)


def _from_hdf5(root: hdf5.Group, compile: bool) -> Any:
    if (config := root.text("model_config")) is None:
        raise ValueError("it holds no model. If it has only weights, make the model and call its `load_weights`")
    version = Version(root.text("keras_version") or "2.0")
    model = _built_from(json.loads(config), version)
    if not getattr(model, "built", False):
        raise ValueError("its config lacks the shape of the input. Make the model and call its `load_weights`")
    values = weights.read_weights(root.group("model_weights") or root, model)
    if compile and (training := root.text("training_config")) is not None:
        _compile(model, json.loads(training), version)
        if (stored := root.group("optimizer_weights")) is not None:
            values += training_state.read_optimizer(model, stored.arrays(), version)
    state.batch_set_value(values)
    return model


def _from_saved_model(folder: str, compile: bool) -> Any:
    if not gfile.exists(path := os.path.join(folder, saved_models.CONFIG_FILE)):
        raise ValueError(
            "it has no config of a Keras model. Make the model and call its `load_weights`, "
            "or run its graph through tf.saved_model.loader"
        )
    with gfile.GFile(path, "rb") as file:
        config = json.loads(file.read())
    model = _built_from(config, version := version_of(config))
    if compile and "training_config" in config:
        _compile(model, config["training_config"], version)
    checkpoints.load_checkpoint(model, os.path.join(folder, saved_models.VARIABLES_PREFIX), is_whole=True)
    return model


def load_model(
    filepath: Any, custom_objects: CustomObjects = None, compile: bool = True, *, safe_mode: bool = True
) -> Any:
    """From an HDF5 file or a SavedModel.

    Unless `safe_mode` is false, no code that it holds or names is run, and no file that it refers to is read.
    """
    with _trusting(custom_objects, safe_mode), _blaming(f"Cannot load {hdf5.name_of(filepath)}"):
        if hdf5.is_path(filepath) and gfile.isdir(filepath):
            if not contains_saved_model(folder := ModelFolder(os.fsdecode(filepath)).whole_model()):
                raise FileNotFoundError(f"{os.fsdecode(filepath)} is a folder that holds no SavedModel")
            return _from_saved_model(folder, compile)
        with hdf5.reading(filepath) as root:
            return _from_hdf5(root, compile)


def load_from_saved_model(
    saved_model_path: Any, custom_objects: CustomObjects = None, *, safe_mode: bool = True
) -> Any:
    return load_model(saved_model_path, custom_objects, False, safe_mode=safe_mode)
