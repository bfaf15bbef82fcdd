"""A training step as one tensor, and a loop that runs it under a Supervisor."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import Any

from tensormill import errors, raw_ops
from tensormill.contrib.layers.optimizers import Pairs, map_gradients, multiply_gradients
from tensormill.framework.graph import Graph, GraphKeys, add_to_collection, get_collection, get_default_graph
from tensormill.framework.tensor import Tensor, constant, convert_to_tensor
from tensormill.ops.control_flow import with_dependencies
from tensormill.ops.norms import clip_by_norm, global_norm
from tensormill.summary import ops as summary
from tensormill.training.global_step import get_or_create_global_step
from tensormill.training.supervisor import Supervisor

_DEFAULT: Any = 0  # Where None means "do without".
_log = logging.getLogger("tensorflow")


def clip_gradient_norms(gradients_to_variables: Pairs, max_norm: Any) -> Pairs:
    """Clips each gradient by its own norm."""
    return map_gradients(lambda values, _: clip_by_norm(values, max_norm), gradients_to_variables)


def _summarized(values: Tensor, variable: Any) -> Tensor:
    summary.histogram(f"summarize_grads/{variable.op.name}/gradient", values)
    summary.scalar(f"summarize_grads/{variable.op.name}/gradient_norm", global_norm([values]))
    return values


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = _DEFAULT,
    update_ops: Any = None,
    variables_to_train: Any = None,
    clip_gradient_norm: float = 0,
    summarize_gradients: bool = False,
    gate_gradients: int = 1,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    gradient_multipliers: Any = None,
    check_numerics: bool = True,
) -> Tensor:
    """The loss, as a tensor that first runs the update ops and trains."""
    step = get_or_create_global_step() if global_step is _DEFAULT else global_step
    loss = convert_to_tensor(total_loss)
    if updates := get_collection(GraphKeys.UPDATE_OPS) if update_ops is None else list(update_ops):
        loss = with_dependencies(updates, loss)
    pairs = optimizer.compute_gradients(
        loss,
        variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    pairs = multiply_gradients(pairs, gradient_multipliers or {})
    if clip_gradient_norm > 0:
        pairs = clip_gradient_norms(pairs, clip_gradient_norm)
    if summarize_gradients:
        pairs = map_gradients(_summarized, pairs)
    applied = optimizer.apply_gradients(pairs, global_step=step)
    if check_numerics:
        loss = raw_ops.CheckNumerics(loss, message="LossTensor is inf or nan")
    train_op = with_dependencies([applied], loss, name="train_op")
    add_to_collection(GraphKeys.TRAIN_OP, train_op)
    return train_op


def train_step(sess: Any, train_op: Any, global_step: Any, train_step_kwargs: dict[str, Any]) -> tuple[Any, bool]:
    """Runs one step, and gives its loss and whether to stop."""
    start = time.monotonic()
    loss, step = sess.run([train_op, global_step])
    seconds = time.monotonic() - start
    flags = sess.run({key: train_step_kwargs[key] for key in ("should_log", "should_stop") if key in train_step_kwargs})
    if flags.get("should_log"):
        _log.info("global step %d: loss = %.4f (%.3f sec/step)", step, loss, seconds)
    return loss, bool(flags.get("should_stop"))


def train(
    train_op: Any,
    logdir: str | None,
    train_step_fn: Callable[..., tuple[Any, bool]] = train_step,
    train_step_kwargs: Any = _DEFAULT,
    log_every_n_steps: int = 1,
    graph: Graph | None = None,
    master: str = "",
    is_chief: bool = True,
    global_step: Any = None,
    number_of_steps: int | None = None,
    *,
    save_summaries_secs: float = 600,
    save_interval_secs: float = 600,
    session_config: Any = None,
    startup_delay_steps: int = 0,
    sync_optimizer: Any = None,
    **supervisor_options: Any,
) -> Any:
    """Trains until `number_of_steps` or the end of the input, saves, and gives the last loss."""
    if sync_optimizer is not None or startup_delay_steps:
        raise NotImplementedError("slim.learning.train does not support sync_optimizer or startup_delay_steps")
    if train_op is None:
        raise ValueError("train_op cannot be None.")
    if number_of_steps is not None and number_of_steps <= 0:
        raise ValueError("`number_of_steps` must be either None or a positive number.")
    if supervisor_options.get("saver") is None:
        supervisor_options.pop("saver", None)
    with (graph or get_default_graph()).as_default():
        step = get_or_create_global_step() if global_step is None else global_step
        if train_step_kwargs is _DEFAULT:
            train_step_kwargs = {"should_stop": step >= number_of_steps if number_of_steps else constant(False)}
            if log_every_n_steps > 0:
                train_step_kwargs["should_log"] = step % log_every_n_steps < 1
        supervisor = Supervisor(
            is_chief=is_chief,
            logdir=logdir,
            global_step=step,
            save_summaries_secs=save_summaries_secs,
            save_model_secs=save_interval_secs,
            **supervisor_options,
        )
    loss = None
    with supervisor.managed_session(master, session_config) as session:
        try:
            while not supervisor.should_stop():
                loss, done = train_step_fn(session, train_op, step, train_step_kwargs)
                if done:
                    break
        except errors.OutOfRangeError:
            _log.info("The input has ended. Stopping training.")
        supervisor.stop(close_summary_writer=False)  # So that no periodic save can come after the last one.
        if logdir and is_chief:
            supervisor.saver.save(session, supervisor.save_path, global_step=step)
    return loss
