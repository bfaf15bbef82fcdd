"""The callbacks that stop training, change its rate, or save the model, as the logs call for it."""

from __future__ import annotations

import inspect
import logging
import math
import os
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tensormill.files import gfile
from tensormill.framework.tensor import is_tensor
from tensormill.keras import state
from tensormill.keras.callbacks.base import Callback, Logs

_log = logging.getLogger("tensorflow")


class _Monitoring(Callback):
    """Follows one value of the logs. In mode "auto", only an accuracy is better when it is greater."""

    def __init__(self, monitor: str, mode: str, verbose: int, min_delta: float = 0.0) -> None:
        if mode not in ("auto", "min", "max"):
            _log.warning("%s mode %s is unknown, so it is taken as auto.", type(self).__name__, mode)
        is_maximised = mode == "max" or (mode != "min" and "acc" in monitor)
        self.monitor, self.mode, self.verbose, self.min_delta = monitor, mode, verbose, abs(min_delta)
        self.monitor_op = np.greater if is_maximised else np.less
        self.best = self._worst = -math.inf if is_maximised else math.inf

    def get_monitor_value(self, logs: Logs) -> Any:
        if (value := (logs or {}).get(self.monitor)) is None:
            _log.warning("%s needs %s, but the logs have %s.", type(self).__name__, self.monitor, ", ".join(logs or ()))
        return value

    def _is_improvement(self, value: Any) -> bool:
        return bool(self.monitor_op(value + math.copysign(self.min_delta, self._worst), self.best))

    def _say(self, message: str) -> None:
        if self.verbose:
            print(message)


class EarlyStopping(_Monitoring):
    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        super().__init__(monitor, mode, verbose, min_delta)
        self.patience, self.baseline, self.restore_best_weights = patience, baseline, restore_best_weights
        self.on_train_begin()

    def on_train_begin(self, logs: Logs = None) -> None:
        self.wait = self.stopped_epoch = 0
        self.best = self._worst if self.baseline is None else self.baseline
        self.best_weights: list[Any] | None = None

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if (value := self.get_monitor_value(logs)) is None:
            return
        if self._is_improvement(value):
            self.best, self.wait = value, 0
            self.best_weights = self.model.get_weights() if self.restore_best_weights else None
            return
        self.wait += 1
        if self.wait >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.best_weights is not None:
                self._say("Restoring the weights of the best epoch.")
                self.model.set_weights(self.best_weights)

    def on_train_end(self, logs: Logs = None) -> None:
        if self.stopped_epoch > 0:
            self._say(f"Epoch {self.stopped_epoch + 1:05d}: early stopping")


class TerminateOnNaN(Callback):
    def on_batch_end(self, batch: int, logs: Logs = None) -> None:
        if not math.isfinite((logs or {}).get("loss", 0)):
            print(f"Batch {batch}: Invalid loss, terminating training")
            self.model.stop_training = True


def _rate_variable(model: Any) -> Any:
    if not hasattr(rate := getattr(model.optimizer, "lr", None), "initializer"):
        raise ValueError('The optimizer must have a variable "lr". One of tf.train, or with a schedule, has none.')
    return rate


def _rate_of(model: Any) -> Any:
    return state.batch_get_value([_rate_variable(model)])[0]


class LearningRateScheduler(Callback):
    """`schedule` takes the epoch, from 0, and if it can the present rate."""

    def __init__(self, schedule: Callable[..., Any], verbose: int = 0) -> None:
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        arguments: tuple[Any, ...] = epoch, float(_rate_of(self.model))
        try:
            inspect.signature(self.schedule).bind(*arguments)
        except TypeError:
            arguments = (epoch,)
        rate = self.schedule(*arguments)
        rate = state.batch_get_value([rate])[0] if is_tensor(rate) else rate
        if not isinstance(rate, (float, np.floating)):
            raise ValueError(f'The "schedule" function should give a float, not {rate!r}.')
        state.batch_set_value([(_rate_variable(self.model), rate)])
        if self.verbose:
            print(f"\nEpoch {epoch + 1:05d}: LearningRateScheduler sets the learning rate to {rate}.")

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if logs is not None:
            logs["lr"] = _rate_of(self.model)


class ReduceLROnPlateau(_Monitoring):
    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
        **kwargs: Any,
    ) -> None:
        if factor >= 1.0:
            raise ValueError("ReduceLROnPlateau does not support a factor >= 1.0.")
        super().__init__(monitor, mode, verbose, kwargs.get("epsilon", min_delta))
        self.factor, self.patience, self.cooldown, self.min_lr = factor, patience, cooldown, min_lr
        self.on_train_begin()

    def on_train_begin(self, logs: Logs = None) -> None:
        self.best, self.wait, self.cooldown_counter = self._worst, 0, 0

    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs = {} if logs is None else logs
        rate = logs["lr"] = _rate_of(self.model)
        if (value := self.get_monitor_value(logs)) is None:
            return
        if self.in_cooldown():
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._is_improvement(value):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and float(rate) > self.min_lr:
                rate = max(float(rate) * self.factor, self.min_lr)
                state.batch_set_value([(_rate_variable(self.model), rate)])
                self._say(f"\nEpoch {epoch + 1:05d}: ReduceLROnPlateau reduces the learning rate to {rate}.")
                self.cooldown_counter, self.wait = self.cooldown, 0


class ModelCheckpoint(_Monitoring):
    """`filepath` is formatted with `epoch`, from 1, and the logs. A number for `save_freq` counts samples."""

    def __init__(
        self,
        filepath: Any,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: str | int = "epoch",
        *,
        load_weights_on_restart: bool = False,
        period: int = 1,
    ) -> None:
        if save_freq != "epoch" and not isinstance(save_freq, int):
            raise ValueError(f"Unrecognized save_freq: {save_freq}")
        super().__init__(monitor, "max" if mode == "auto" and monitor.startswith("fmeasure") else mode, verbose)
        self.filepath, self.save_freq, self.period = os.fspath(filepath), save_freq, period
        self.save_best_only, self.save_weights_only = save_best_only, save_weights_only
        self.load_weights_on_restart = load_weights_on_restart
        self.epochs_since_last_save = self._samples_since_last_save = self._epoch = 0
        if save_freq != "epoch":
            vars(self).setdefault("on_train_batch_end", self._count_batch)

    def set_model(self, model: Any) -> None:
        self.model = model
        self.save_weights_only |= not (model._is_graph_network or hasattr(model, "add"))  # A subclass has no config.

    def on_train_begin(self, logs: Logs = None) -> None:
        if self.load_weights_on_restart:
            pattern = re.sub(r"\{[^}]*\}", "*", self.filepath)
            found = gfile.glob(pattern) + gfile.glob(f"{pattern}.index")
            if found:
                self.model.load_weights(max(found, key=lambda path: gfile.stat(path).mtime_nsec).removesuffix(".index"))

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch

    def _count_batch(self, batch: int, logs: dict[str, Any]) -> None:
        self.on_batch_end(batch, logs)
        self._samples_since_last_save += logs.get("size", 1)
        if self._samples_since_last_save >= int(self.save_freq):
            self._samples_since_last_save = 0
            self._save_model(self._epoch, logs)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.epochs_since_last_save += 1
        if self.save_freq == "epoch" and self.epochs_since_last_save >= self.period:
            self.epochs_since_last_save = 0
            self._save_model(epoch, logs or {})

    def _save_model(self, epoch: int, logs: dict[str, Any]) -> None:
        heading = f"\nEpoch {epoch + 1:05d}:"
        if self.save_best_only:
            if (value := self.get_monitor_value(logs)) is None:
                return
            if not self._is_improvement(value):
                self._say(f"{heading} {self.monitor} did not improve from {self.best:.5f}")
                return
            heading += f" {self.monitor} improved from {self.best:.5f} to {value:.5f},"
            self.best = value
        try:
            path = self.filepath.format(epoch=epoch + 1, **logs)
        except KeyError as error:
            raise KeyError(f"{self.filepath} names {error}, but the logs have only {', '.join(logs)}") from None
        self._say(f"{heading} saving model to {path}")
        (self.model.save_weights if self.save_weights_only else self.model.save)(path, overwrite=True)
