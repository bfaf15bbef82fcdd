"""`tf.contrib.summary`: summaries that a step writes for itself. None is recorded until a program says when."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tensormill import raw_ops
from tensormill.framework.tensor import Tensor
from tensormill.ops.math import equal
from tensormill.summary import writers
from tensormill.summary.ops import tag_scope
from tensormill.summary.writers import record_if
from tensormill.training.global_step import get_or_create_global_step

SummaryWriter, flush, initialize = writers.SummaryWriter, writers.flush, writers.initialize
all_summary_ops = writers.all_v2_summary_ops
create_file_writer = create_summary_file_writer = writers.create_file_writer
always_record_summaries = partial(record_if, True)
never_record_summaries = partial(record_if, False)
should_record_summaries = partial(writers.should_record, False)


def record_summaries_every_n_global_steps(n: int, global_step: Any = None) -> Any:
    step = get_or_create_global_step() if global_step is None else global_step
    return record_if(lambda: equal(step % n, 0))


def _write(op: Callable[..., Tensor], name: str, tensor: Any, family: str | None, step: Any) -> Tensor:
    with tag_scope(name, family, tensor) as (tag, _):
        return writers.write(lambda: op(tag, tensor), step, False)


def scalar(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Tensor:
    return _write(raw_ops.ScalarSummary, name, tensor, family, step)


def histogram(name: str, tensor: Any, family: str | None = None, step: Any = None) -> Tensor:
    return _write(raw_ops.HistogramSummary, name, tensor, family, step)


def image(
    name: str, tensor: Any, bad_color: Any = None, max_images: int = 3, family: str | None = None, step: Any = None
) -> Tensor:
    colors = {} if bad_color is None else {"bad_color": bad_color}
    return _write(partial(raw_ops.ImageSummary, max_images=max_images, **colors), name, tensor, family, step)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int, family: str | None = None, step: Any = None
) -> Tensor:
    op = partial(raw_ops.AudioSummaryV2, sample_rate=sample_rate, max_outputs=max_outputs)
    return _write(op, name, tensor, family, step)
