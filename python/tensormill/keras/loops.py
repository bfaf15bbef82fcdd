"""The loops over batches and epochs. A batch's logs are only made if a callback will look at them."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from tensormill.keras import state
from tensormill.keras.batches import Batch, Source
from tensormill.keras.callbacks import CallbackList, History, ProgbarLogger
from tensormill.keras.steps import PREDICT, TEST, TRAIN


def _callbacks_for(model: Any, given: Iterable[Any] | None, source: Source, verbose: int, **more: Any) -> CallbackList:
    callbacks = CallbackList([*(given or ()), *more.pop("last", ())])
    params = {"batch_size": source.batch_size, "epochs": 1, "steps": source.steps, "samples": source.samples}
    callbacks.set_model(model)
    callbacks.set_params({**params, "verbose": verbose, "do_validation": False, "metrics": [], **more})
    return callbacks


def _progress_bars(source: Source, verbose: int) -> list[ProgbarLogger]:
    return [ProgbarLogger("samples" if source.samples else "steps")] if verbose else []


def _run(model: Any, batches: Iterable[Batch], mode: str, callbacks: CallbackList) -> Iterator[tuple[list[Any], int]]:
    """Gives each batch's results and size."""
    before, after = callbacks.batch_hooks(mode, "begin"), callbacks.batch_hooks(mode, "end")
    step = session = None
    names: list[str] = []
    for number, batch in enumerate(batches):
        if before or after:
            logs = {"batch": number, "size": batch.size}
            for hook in before:
                hook(number, logs)
        if batch.step is not step or session is None:
            step, session = batch.step, state.get_session(batch.step.results)
            names = [] if mode == PREDICT else model.metrics_names
        results = batch.step.run(session, batch.arrays)
        if after:
            logs.update({"outputs": results} if mode == PREDICT else zip(names, results, strict=True))
            for hook in after:
                hook(number, logs)
        yield results, batch.size
        if mode == TRAIN and model.stop_training:
            return


def _score(model: Any, source: Source, mode: str, callbacks: CallbackList) -> tuple[list[Any], int]:
    """One epoch's loss and metrics, and its number of batches."""
    model.reset_metrics()
    model._metrics_hold_epoch = True
    total, weights, count = 0.0, 0, 0
    results: list[Any] = []
    for results, size in _run(model, source.epoch(), mode, callbacks):
        weight = size if source.counts_samples else 1
        total, weights, count = total + float(results[0]) * weight, weights + weight, count + 1
    if source.steps and count < source.steps and not (mode == TRAIN and model.stop_training):
        logging.getLogger("tensorflow").warning("The data ran out after %d of %d steps.", count, source.steps)
    return [total / weights, *results[1:]] if count else [], count


def _test(model: Any, source: Source, callbacks: CallbackList) -> list[Any]:
    callbacks.on_test_begin()
    results, _ = _score(model, source, TEST, callbacks)
    if not results:
        raise ValueError("The data to evaluate has no batches left.")
    callbacks.on_test_end()
    return results


def evaluate(model: Any, source: Source, verbose: int, given: Iterable[Any] | None) -> list[Any]:
    with ExitStack() as cleanup:
        cleanup.callback(source.close)
        source.peek()
        bars = _progress_bars(source, verbose)
        callbacks = _callbacks_for(model, given, source, verbose, last=bars, metrics=model.metrics_names)
        for bar in bars:
            bar.follow(TEST)
        results = _test(model, source, callbacks)
        for bar in bars:
            bar.on_epoch_end(0, dict(zip(model.metrics_names, results, strict=True)))
        return results


def predict(model: Any, source: Source, verbose: int, given: Iterable[Any] | None) -> list[Any]:
    with ExitStack() as cleanup:
        cleanup.callback(source.close)
        source.peek()
        bars = _progress_bars(source, verbose)
        callbacks = _callbacks_for(model, given, source, verbose, last=bars)
        for bar in bars:
            bar.follow(PREDICT)
        callbacks.on_predict_begin()
        outputs = _joined(_run(model, source.epoch(), PREDICT, callbacks), source.samples)
        for bar in bars:
            bar.on_epoch_end(0)
        callbacks.on_predict_end()
        return outputs


def _joined(batches: Iterator[tuple[list[Any], int]], samples: int | None) -> list[Any]:
    """Where the total is known, each batch goes straight to its place, which halves the memory."""
    first, first_size = next(batches)
    if samples in (None, first_size) or any(np.shape(part)[:1] != (first_size,) for part in first):
        columns = zip(first, *(results for results, _ in batches), strict=True)
        return [parts[0] if len(parts) == 1 else np.concatenate([*map(np.atleast_1d, parts)]) for parts in columns]
    wholes, start = [np.empty((samples, *part.shape[1:]), part.dtype) for part in first], 0
    for results, size in itertools.chain([(first, first_size)], batches):
        for whole, part in zip(wholes, results, strict=True):
            if part.shape != (size, *whole.shape[1:]):
                raise ValueError(f"Cannot join predictions of shapes {whole[:size].shape} and {part.shape}")
            whole[start : start + size] = part
        start += size
    return wholes


def fit(
    model: Any,
    source: Source,
    validation: Source | None,
    epochs: range,
    validated: Container[int],
    verbose: int,
    given: Iterable[Any] | None,
) -> History:
    """`validated` has the numbers, from 1, of the epochs that are followed by validation."""
    with ExitStack() as cleanup:
        for each in filter(None, (source, validation)):
            cleanup.callback(each.close)
        if model._definition is None:
            source.peek()
        names = model.metrics_names
        validation_names = [f"val_{name}" for name in names] if validation else []
        history = model.history = History()
        params = {"epochs": epochs.stop, "do_validation": bool(validation), "metrics": names + validation_names}
        last = [history, *_progress_bars(source, verbose)]
        callbacks = _callbacks_for(model, given, source, verbose, last=last, **params)
        callbacks.set_validation(validation)
        if verbose:
            print(f"Train on {_amount(source)}" + (f", validate on {_amount(validation)}" if validation else ""))
        model.stop_training = False
        callbacks.on_train_begin()
        for epoch in epochs:
            if model.stop_training:
                break
            callbacks.on_epoch_begin(epoch, {})
            results, count = _score(model, source, TRAIN, callbacks)
            if not results:
                logging.getLogger("tensorflow").warning("Training ends before epoch %d, for lack of data.", epoch + 1)
                break
            logs = dict(zip(names, results, strict=True))
            if validation and epoch + 1 in validated and not model.stop_training:
                logs.update(zip(validation_names, _test(model, validation, callbacks), strict=True))
            callbacks.on_epoch_end(epoch, logs)
            if source.steps and count < source.steps:
                break
            if not source.samples:
                callbacks.params["steps"] = count
        callbacks.on_train_end()
        return history


def _amount(source: Source) -> str:
    return f"{source.samples} samples" if source.samples else f"{source.steps or 'an unknown number of'} steps"
