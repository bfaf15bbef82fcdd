"""Turns the configs that other versions of Keras write into those of TensorFlow 1.15.

An option that came later is dropped only where it has no effect. Otherwise it stays, and the class refuses it.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tensormill.framework import nest
from tensormill.keras import serialization
from tensormill.keras.calls import mask_of

_WITHOUT_EFFECT: dict[str, Any] = {
    **dict.fromkeys(["ragged", "optional", "sparse", "keepdims", "synchronized", "use_ema", "multi_label"], False),
    **dict.fromkeys(["seed", "quantization_config", "input_axes", "output_axes", "lora_rank", "ignore_class"]),
    **dict.fromkeys(["weight_decay", "global_clipnorm", "loss_scale_factor", "gradient_accumulation_steps"]),
    **dict.fromkeys(["label_weights", "num_labels"]),
    "groups": 1,
    "axis": -1,
    "score_mode": "dot",
    "dropout": 0,
    "from_logits": False,
    "rms_scaling": False,
}
_IRRELEVANT = "ema_momentum", "ema_overwrite_frequency", "jit_compile", "is_legacy_optimizer"
_RENAMED = {("InputLayer", "batch_shape"): "batch_input_shape", ("LeakyReLU", "negative_slope"): "alpha"}
_POLICIES = "Policy", "DTypePolicy", "FloatDTypePolicy"

# What TensorFlow 1.14 leaves out of a config though it changes predictions, and what the layer may have had.
_FORGOTTEN = {
    "UpSampling2D": ("interpolation", "corner_bilinear"),
    "Attention": ("causal", True),
    "AdditiveAttention": ("causal", True),
}


@dataclass(frozen=True)
class Version:
    """TensorFlow up to 2.1 says "2.2.4-tf", and 2.2 "2.3.0-tf". Keras on its own ended at 2.3."""

    text: str

    @property
    def number(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d{1,9}", self.text)[:2]))

    @property
    def is_standalone(self) -> bool:
        return self.number < (2, 4) and not self.text.endswith("-tf")

    @property
    def is_later(self) -> bool:
        return self.number >= (2, 3) and not self.is_standalone


def version_of(described: Mapping[str, Any]) -> Version:
    """Of a model's JSON, in which Keras 3 leaves it out."""
    return Version(str(described.get("keras_version", "3.0" if "module" in described else "2.2.4-tf")))


def _is_object(value: Any, *class_names: str) -> bool:
    is_object = isinstance(value, Mapping) and isinstance(value.get("class_name"), str)
    return is_object and (not class_names or value["class_name"] in class_names)


def _call(node: Mapping[str, Any]) -> Any:
    """Keras 3 lists a call's arguments. Keras 2 lists its input tensors, each with the keyword arguments."""
    keywords = {key: value for key, value in node.get("kwargs", {}).items() if value not in (None, [None, None])}
    inputs, *others = node["args"]
    if others:
        raise ValueError("a layer is called with several positional arguments, which only Keras 3 can store")
    if keywords.get("training") is False:  # Keras 3 writes this default, and overrides it when it trains.
        del keywords["training"]

    def with_keywords(x: Any) -> Any:
        if isinstance(x, Mapping):
            return {key: with_keywords(item) for key, item in x.items()}
        return [*x, keywords] if isinstance(x[0], str) else [*map(with_keywords, x)]

    return with_keywords([inputs] if isinstance(inputs, list) and isinstance(inputs[0], str) else inputs)


def _options(name: str, config: Mapping[str, Any], version: Version) -> dict[str, Any]:
    """Of one of Keras's own classes."""
    options = {
        _RENAMED.get((name, key), key): value
        for key, value in config.items()
        if key not in _IRRELEVANT and not (key in _WITHOUT_EFFECT and value == _WITHOUT_EFFECT[key])
    }
    if version.is_standalone and name == "UpSampling2D" and options.get("interpolation") == "bilinear":
        options["interpolation"] = "corner_bilinear"
    if version.number >= (3,) and "hard_sigmoid" in (options.get("activation"), options.get("recurrent_activation")):
        raise ValueError(f"Layer {options.get('name')} uses Keras 3's hard_sigmoid, which has another slope")
    return options


def translated(value: Any, version: Version) -> Any:
    if not version.is_later and not version.is_standalone:
        return value
    if isinstance(value, (list, tuple)):
        return [translated(item, version) for item in value]
    if not isinstance(value, Mapping):
        return value
    if _is_object(value, *_POLICIES):  # Under mixed precision the weights are float32.
        return re.sub("^mixed_.*", "float32", value["config"]["name"])
    if _is_object(value, "__keras_tensor__"):
        return list(value["config"]["keras_history"])
    if _is_object(value, "__tuple__"):
        return translated(value["items"] if "items" in value else value["config"]["value"], version)
    result = {key: translated(item, version) for key, item in value.items()}
    if _is_object(result) and isinstance(result.get("config"), Mapping):
        customs = serialization.custom_objects_in_scope()
        name = result["class_name"]
        name = result["class_name"] = name if name in customs else name.removeprefix("Custom>")
        if name not in customs:
            result["config"] = _options(name, result["config"], version)
        if "inbound_nodes" in result:
            result["inbound_nodes"] = [
                _call(x) if isinstance(x, Mapping) and "args" in x else x for x in result["inbound_nodes"]
            ]
    return result


def _objects(value: Any) -> Iterator[Mapping[str, Any]]:
    if _is_object(value) and isinstance(value.get("config"), Mapping):
        yield value
    for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, (list, tuple)) else ():
        yield from _objects(item)


def warn_of_forgotten_options(config: Any, version: Version) -> None:
    """No file says what they were, so the layers take the defaults, as they do in TensorFlow."""
    stored = [] if version.is_standalone else [*_objects(config)]
    for kind, (key, other) in _FORGOTTEN.items():
        options = [each["config"] for each in stored if each["class_name"] == kind]
        if names := [str(each.get("name")) for each in options if key not in each]:
            logging.getLogger("tensorflow").warning(
                f"TensorFlow 1.14 does not store the `{key}` of {kind}, so that of {', '.join(names)} is the default. "
                f"If it was another, make the model in code, with `{key}={other!r}`, and call `load_weights`."
            )


def check_masks(model: Any, version: Version) -> None:
    """Keras 3 loses a mask at a recurrent layer or a wrapper, so what follows would compute something else here."""
    for layer in model._all_layers() if version.number >= (3,) else ():
        calls = layer._inbound_nodes if hasattr(layer, "return_sequences") or hasattr(layer, "layer") else ()
        outputs = nest.flatten([call.output_tensors for call in calls])
        if layer._outbound_nodes and any(mask_of(output) is not None for output in outputs):
            raise ValueError(f"Layer {layer.name} passes its mask on, which it does not in Keras 3")
