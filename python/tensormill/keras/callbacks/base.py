"""Callback, and the list through which the loops call several."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

Logs = dict[str, Any] | None
BatchHook = Callable[[int, Logs], Any]


class Callback:
    model: Any = None
    params: Any = None
    validation_data: Any = None

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params

    def set_model(self, model: Any) -> None:
        self.model = model

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self.on_batch_end(batch, logs)

    def on_batch_begin(self, batch: int, logs: Logs = None) -> None: ...
    def on_batch_end(self, batch: int, logs: Logs = None) -> None: ...
    def on_test_batch_begin(self, batch: int, logs: Logs = None) -> None: ...
    def on_test_batch_end(self, batch: int, logs: Logs = None) -> None: ...
    def on_predict_batch_begin(self, batch: int, logs: Logs = None) -> None: ...
    def on_predict_batch_end(self, batch: int, logs: Logs = None) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None: ...
    def on_train_begin(self, logs: Logs = None) -> None: ...
    def on_train_end(self, logs: Logs = None) -> None: ...
    def on_test_begin(self, logs: Logs = None) -> None: ...
    def on_test_end(self, logs: Logs = None) -> None: ...
    def on_predict_begin(self, logs: Logs = None) -> None: ...
    def on_predict_end(self, logs: Logs = None) -> None: ...


def _own_hook(callback: Any, name: str) -> Any:
    """The callback's method, unless it is Callback's."""
    hook = getattr(callback, name, None)
    return None if getattr(hook, "__func__", None) is getattr(Callback, name) else hook


class CallbackList:
    def __init__(self, callbacks: Iterable[Any] | None = None) -> None:
        self.callbacks = list(callbacks or ())
        self.params: dict[str, Any] = {}
        self.model: Any = None

    def append(self, callback: Any) -> None:
        self.callbacks.append(callback)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.callbacks)

    def set_params(self, params: dict[str, Any]) -> None:
        self.params = params
        self._tell("set_params", params)

    def set_model(self, model: Any) -> None:
        self.model = model
        self._tell("set_model", model)

    def set_validation(self, source: Any) -> None:
        """`validation_data` has the inputs, the targets and any weights, if they are arrays."""
        for callback in self.callbacks if hasattr(source, "whole") else ():
            if getattr(callback, "validation_data", None) is None or hasattr(callback, "_validation"):
                callback.validation_data, callback._validation = source.whole.arrays, source.whole

    def batch_hooks(self, mode: str, moment: str) -> list[BatchHook]:
        """Only those that do something."""
        names = [f"on_{mode}_batch_{moment}", *[f"on_batch_{moment}"] * (mode == "train")]
        hooks = (next(filter(None, (_own_hook(each, name) for name in names)), None) for each in self.callbacks)
        return [hook for hook in hooks if hook is not None]

    def _tell(self, name: str, *args: Any) -> None:
        for callback in self.callbacks:
            if (hook := getattr(callback, name, None)) is not None:
                hook(*args)

    def __getattr__(self, name: str) -> Callable[..., None]:
        """Each `on_...` method of Callback, which calls that of every callback."""
        if not name.startswith("on_") or not hasattr(Callback, name):
            raise AttributeError(f"'CallbackList' object has no attribute {name!r}")
        if "batch" in name or "epoch" in name:
            return lambda number, logs=None: self._tell(name, number, {} if logs is None else logs)
        return lambda logs=None: self._tell(name, {} if logs is None else logs)


class LambdaCallback(Callback):
    """Its methods are the functions that it is given."""

    def __init__(
        self,
        on_epoch_begin: Any = None,
        on_epoch_end: Any = None,
        on_batch_begin: Any = None,
        on_batch_end: Any = None,
        on_train_begin: Any = None,
        on_train_end: Any = None,
        **kwargs: Any,
    ) -> None:
        kwargs.update(on_epoch_begin=on_epoch_begin, on_batch_begin=on_batch_begin, on_train_begin=on_train_begin)
        kwargs.update(on_epoch_end=on_epoch_end, on_batch_end=on_batch_end, on_train_end=on_train_end)
        vars(self).update({name: value for name, value in kwargs.items() if value is not None})
