"""The callbacks that keep or show the logs."""

from __future__ import annotations

import csv
import io
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from tensormill import keras
from tensormill.files import gfile
from tensormill.keras.callbacks.base import Callback, Logs


class History(Callback):
    def __init__(self) -> None:
        self.epoch: list[int] = []
        self.history: dict[str, list[Any]] = {}

    def on_train_begin(self, logs: Logs = None) -> None:
        self.epoch, self.history = [], {}

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)


class BaseLogger(Callback):
    """Puts the means of the batches' values in the epoch's logs. Of `stateful_metrics` it takes the last."""

    def __init__(self, stateful_metrics: Iterable[str] | None = None) -> None:
        self.stateful_metrics = set(stateful_metrics or ())

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self.seen = 0
        self.totals: Any = Counter()

    def on_batch_end(self, batch: int, logs: Logs = None) -> None:
        size = (logs or {}).get("size", 0)
        self.seen += size
        for name, value in (logs or {}).items():
            self.totals[name] = value if name in self.stateful_metrics else self.totals[name] + value * size

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        for name in self.params["metrics"]:
            if logs is not None and name in self.totals:
                logs[name] = self.totals[name] / (1 if name in self.stateful_metrics else self.seen)


class ProgbarLogger(Callback):
    """With `verbose` 1 it shows a bar, and with 2 a line for each epoch."""

    def __init__(self, count_mode: str = "samples", stateful_metrics: Iterable[str] | None = None) -> None:
        if count_mode not in ("samples", "steps"):
            raise ValueError(f"Unknown `count_mode`: {count_mode}")
        self.use_steps, self.stateful_metrics = count_mode == "steps", set(stateful_metrics or ())

    def follow(self, mode: str) -> None:
        """Shows the batches of `evaluate` or `predict`, as one epoch."""
        vars(self)[f"on_{mode}_batch_end"] = self.on_batch_end
        self.on_epoch_begin(0)

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        if self.params["verbose"] and self.params["epochs"] > 1:
            print(f"Epoch {epoch + 1}/{self.params['epochs']}")
        unit = "step" if self.use_steps else "sample"
        self.target, self.seen, self._loss = self.params[f"{unit}s"], 0, 0.0
        shown = self.params["metrics"]  # All are means already, so the bar need keep none.
        self.progbar = keras.utils.Progbar(
            self.target, verbose=self.params["verbose"], stateful_metrics=shown, unit_name=unit
        )
        self._due = 0.0

    def _shown(self, logs: dict[str, Any]) -> list[tuple[str, Any]]:
        return [(name, logs[name]) for name in self.params["metrics"] if name in logs]

    def on_batch_end(self, batch: int, logs: Logs = None) -> None:
        logs = logs or {}
        count = 1 if self.use_steps else logs.get("size", 0)
        self.seen += count
        self._loss += float(logs.get("loss", 0)) * count
        if self.params["verbose"] == 1 and (now := time.monotonic()) >= self._due and self.seen != self.target:
            self._due = now + self.progbar.interval
            self.progbar.update(self.seen, self._shown(logs | {"loss": self._loss / max(self.seen, 1)}))

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.params["verbose"]:
            self.progbar.target = self.seen  # The epoch may have ended early, or had no known length.
            self.progbar.update(self.seen, self._shown(logs or {}))


class CSVLogger(Callback):
    """Writes a row for each epoch. An epoch without one of the values has "NA" for it."""

    def __init__(self, filename: Any, separator: str = ",", append: bool = False) -> None:
        self.filename, self.sep, self.append = filename, separator, append
        self.keys: list[str] | None = None

    def on_train_begin(self, logs: Logs = None) -> None:
        self.keys = None
        if self.append and gfile.exists(self.filename):
            with gfile.GFile(self.filename) as file:
                header = next(csv.reader([file.readline()], delimiter=self.sep), None)
            self.keys = header[1:] if header else None
        else:
            gfile.GFile(self.filename, "w").close()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        logs, text = logs or {}, io.StringIO()
        writer = csv.writer(text, delimiter=self.sep)
        if self.keys is None:
            self.keys = sorted({*logs, *(self.params or {}).get("metrics", ())})
            writer.writerow(["epoch", *self.keys])
        values = [logs.get(key, "NA") for key in self.keys]
        writer.writerow([epoch, *(np.asarray(value).tolist() if np.ndim(value) else value for value in values)])
        with gfile.GFile(self.filename, "a") as file:
            file.write(text.getvalue())
