"""A model's weights in a checkpoint, under the attributes that lead to them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from tensormill.client.session import Session
from tensormill.framework.graph import graph_of
from tensormill.keras import state
from tensormill.ops.variables import Variable
from tensormill.training.checkpoint_rotation import NEVER_HOURS, CheckpointRotation
from tensormill.training.object_checkpoint import LoadStatus, ObjectWriter


def session_of(model: Any) -> Session:
    return state.get_session([model, *model.weights])


def write_checkpoint(model: Any, prefix: str, others: Mapping[str, Variable] | None = None) -> None:
    with graph_of([model, *model.weights]).as_default():
        vars(model).setdefault("_checkpoint_writer", ObjectWriter()).write(model, prefix, session_of(model), others)


def save_checkpoint(model: Any, prefix: str) -> None:
    write_checkpoint(model, prefix)
    CheckpointRotation(None, NEVER_HOURS).note_save(prefix, None, "meta")


def load_checkpoint(model: Any, prefix: str, is_whole: bool = False) -> LoadStatus:
    """Weights that are made later, as by the first call or by `fit`, get their values then."""
    status = LoadStatus(model, prefix)
    with graph_of([model, *model.weights]).as_default() as graph:
        _, keys, saved = status._match()
        if lacking := [weight.name for weight in model.weights if weight not in keys]:
            complaint = (
                f"lacks {len(lacking)} of the {len(model.weights)} weights of {model.name}, such as {lacking[0]}"
            )
            if is_whole or len(lacking) == len(model.weights):
                raise ValueError(f"it {complaint}")
            warnings.warn(f"{prefix} {complaint}", stacklevel=3)
        state.batch_set_value(status.values_of(keys))
    unused = saved - set(keys.values())

    def restore(new: list[Variable]) -> bool:
        with graph.as_default():
            found = status._match()[1]
        wanted = {variable: found[variable] for variable in new if found.get(variable) in unused}
        state.batch_set_value(status.values_of(wanted))
        unused.difference_update(found.values())
        return bool(unused)

    state.restore_later(graph, model, restore if unused else None)
    return status
