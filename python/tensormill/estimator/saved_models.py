"""The folder of an estimator's SavedModels, in which each is named by its time, as the model server wants."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tensormill import errors
from tensormill.client.session import Session
from tensormill.estimator.export import DEFAULT_KEY, ExportOutput, ServingInputReceiver
from tensormill.files import gfile, paths
from tensormill.framework.graph import GraphKeys
from tensormill.models.builder import SavedModelBuilder
from tensormill.models.constants import Layout, Tags
from tensormill.platform import logs
from tensormill.training.scaffold import Scaffold


def versions(base: str) -> list[int]:
    """Oldest first."""
    names = [name.rstrip("/") for name in gfile.listdir(base)] if gfile.isdir(base) else []
    return sorted(int(name) for name in names if name.isdecimal() and name == str(int(name)))


def keep_newest(base: str, count: int | None) -> None:
    for version in versions(base)[:-count] if count else ():
        gfile.rmtree(paths.join(base, str(version)))


def signatures_of(receiver: ServingInputReceiver, outputs: Mapping[str, ExportOutput]) -> dict[str, Any]:
    """One for each set of inputs and each output whose method can take them."""
    inputs = {f"{name}:": tensors for name, tensors in (receiver.receiver_tensors_alternatives or {}).items()}
    signatures = {}
    for prefix, tensors in {"": receiver.receiver_tensors, **inputs}.items():
        for key, output in outputs.items():
            try:
                signatures[prefix + key] = output.as_signature_def(tensors)
            except ValueError as error:
                log = logs.warning if prefix + key == DEFAULT_KEY else logs.info
                log("The signature %r is not exported: %s", prefix + key, error)
    return signatures


def write_version(
    base: str,
    session: Session,
    scaffold: Scaffold,
    signatures: Mapping[str, Any],
    assets_extra: Mapping[str, Any] | None,
    as_text: bool,
) -> str:
    """Writes a model that is newer than all in `base`. It gets its name only once it is whole."""
    version = max([int(time.time()), *(version + 1 for version in versions(base))])
    while gfile.exists(draft := paths.join(base, f"temp-{version}")):
        version += 1
    builder = SavedModelBuilder(draft)
    try:
        assets = session.graph.get_collection(GraphKeys.ASSET_FILEPATHS)
        builder.add_meta_graph_and_variables(
            session,
            [Tags.SERVING],
            signatures,
            assets,
            scaffold.local_init_op,
            True,
            strip_default_attrs=True,
            saver=scaffold.saver,
        )
        builder.save(as_text)
        for name, source in (assets_extra or {}).items():
            target = paths.join(paths.join(draft, Layout.EXTRA_ASSETS_DIRECTORY), name)
            gfile.makedirs(paths.directory_of(target))
            gfile.copy(source, target)
        gfile.rename(draft, directory := paths.join(base, str(version)))
    except BaseException:
        with suppress(errors.OpError):
            gfile.rmtree(draft)
        raise
    return directory
