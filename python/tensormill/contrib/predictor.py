"""`tf.contrib.predictor`: a model as a function from a dict of arrays to a dict of arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from tensormill.client.session import Session
from tensormill.files.paths import Path
from tensormill.framework.graph import Graph
from tensormill.models.constants import Signatures, Tags
from tensormill.models.loader import load
from tensormill.models.signatures import get_tensor_from_tensor_info

if TYPE_CHECKING:
    from tensormill.estimator.estimator import Estimator


class Predictor:
    def __init__(self, session: Session, feed_tensors: dict[str, Any], fetch_tensors: dict[str, Any]) -> None:
        self.session = session
        self.graph = session.graph
        self.feed_tensors = feed_tensors
        self.fetch_tensors = fetch_tensors

    def __call__(self, input_dict: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := sorted(input_dict.keys() - self.feed_tensors.keys()):
            raise ValueError(f"Got unexpected keys in input_dict: {unknown}. Expected: {sorted(self.feed_tensors)}")
        return self.session.run(self.fetch_tensors, {self.feed_tensors[key]: x for key, x in input_dict.items()})

    def __repr__(self) -> str:
        return f"Predictor with feed tensors {self.feed_tensors} and fetch_tensors {self.fetch_tensors}"


def _chosen(signatures: Mapping[str, Any], key: str | None) -> Any:
    key = key or Signatures.DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if key not in signatures:
        raise ValueError(f"The model has no signature {key!r}, only {sorted(signatures)}")
    return signatures[key]


def _of_signature(session: Session, signature: Any) -> Predictor:
    feeds, fetches = (
        {key: get_tensor_from_tensor_info(info, session.graph) for key, info in infos.items()}
        for infos in (signature.inputs, signature.outputs)
    )
    return Predictor(session, feeds, fetches)


def from_saved_model(
    export_dir: Path,
    signature_def_key: str | None = None,
    signature_def: Any = None,
    input_names: Mapping[str, str] | None = None,
    output_names: Mapping[str, str] | None = None,
    tags: str | None = None,
    graph: Graph | None = None,
    config: Any = None,
) -> Predictor:
    """The tensors are those of a signature, by default the default one, or those named. Commas separate `tags`."""
    ways = sum(way is not None for way in (signature_def_key, signature_def, input_names))
    if ways > 1 or (input_names is None) != (output_names is None):
        raise ValueError("Give at most one of signature_def_key, signature_def, and input_names with output_names.")
    session = Session(graph=graph or Graph(), config=config)
    model = load(session, [tag.strip() for tag in (tags or Tags.SERVING).split(",")], export_dir)
    if input_names is None or output_names is None:
        return _of_signature(session, signature_def or _chosen(model.signature_def, signature_def_key))
    feeds, fetches = (
        {key: session.graph.get_tensor_by_name(name) for key, name in names.items()}
        for names in (input_names, output_names)
    )
    return Predictor(session, feeds, fetches)


def from_estimator(
    estimator: Estimator,
    serving_input_receiver_fn: Callable[[], Any],
    output_key: str | None = None,
    graph: Graph | None = None,
    config: Any = None,
) -> Predictor:
    """With the variables of its latest checkpoint."""
    session, _, signatures = estimator._serving_session(serving_input_receiver_fn, None, graph, config)
    return _of_signature(session, _chosen(signatures, output_key))
