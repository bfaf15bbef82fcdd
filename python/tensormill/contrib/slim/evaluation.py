"""Evaluating one checkpoint, or each new one that training writes."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from tensormill.summary.events import FileWriter
from tensormill.summary.ops import merge_all
from tensormill.training.checkpoint_watch import checkpoints_iterator as checkpoints_iterator
from tensormill.training.global_step import get_or_create_global_step
from tensormill.training.hooks import FinalOpsHook
from tensormill.training.monitored_session import MonitoredSession
from tensormill.training.saver import Saver
from tensormill.training.scaffold import ChiefSessionCreator, Scaffold

_DEFAULT: Any = 0  # Where None means "do without".


def _evaluator(
    master: str,
    logdir: str,
    num_evals: int | None = 1,
    initial_op: Any = None,
    initial_op_feed_dict: Any = None,
    eval_op: Any = None,
    eval_op_feed_dict: Any = None,
    final_op: Any = None,
    final_op_feed_dict: Any = None,
    summary_op: Any = _DEFAULT,
    summary_op_feed_dict: Any = None,
    variables_to_restore: Any = None,
    session_config: Any = None,
    hooks: Any = None,
) -> Callable[[str], Any]:
    """A function that evaluates a checkpoint, writes the summaries, and gives the value of `final_op`."""
    summary_op = merge_all() if summary_op is _DEFAULT else summary_op
    saver = None if variables_to_restore is None else Saver(variables_to_restore)
    final = FinalOpsHook(final_op, final_op_feed_dict)
    summaries = FinalOpsHook(
        None if summary_op is None else [summary_op, get_or_create_global_step()], summary_op_feed_dict
    )
    scaffold = Scaffold(init_op=initial_op, init_feed_dict=initial_op_feed_dict, saver=saver)

    def evaluate(checkpoint: str) -> Any:
        creator = ChiefSessionCreator(scaffold, master, session_config, checkpoint_filename_with_path=checkpoint)
        with MonitoredSession(creator, [*(hooks or ()), final, summaries]) as session:
            for _ in itertools.islice(itertools.count(), 0 if eval_op is None else num_evals):
                if session.should_stop():
                    break
                session.run(eval_op, eval_op_feed_dict)
        if summary_op is not None:
            with FileWriter(logdir) as writer:
                writer.add_summary(*summaries.final_ops_values)
        return final.final_ops_values

    return evaluate


def evaluate_once(master: str, checkpoint_path: str, logdir: str, *args: Any, **kwargs: Any) -> Any:
    return _evaluator(master, logdir, *args, **kwargs)(checkpoint_path)


def evaluation_loop(
    master: str,
    checkpoint_dir: str,
    logdir: str,
    num_evals: int | None = 1,
    *,
    eval_interval_secs: float = 60,
    max_number_of_evaluations: int | None = None,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
    **kwargs: Any,
) -> Any:
    """Gives the value of `final_op` for the last checkpoint. `kwargs` are those of `evaluate_once`."""
    evaluate, result = _evaluator(master, logdir, num_evals, **kwargs), None
    checkpoints = checkpoints_iterator(checkpoint_dir, eval_interval_secs, timeout, timeout_fn)
    for checkpoint in itertools.islice(checkpoints, max_number_of_evaluations):
        result = evaluate(checkpoint)
    return result
