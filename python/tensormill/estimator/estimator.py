"""`Estimator`: a model function and a folder of checkpoints. Each call builds a graph, and runs a monitored session."""

from __future__ import annotations

import copy
import itertools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tensormill import protos
from tensormill.client.session import Session
from tensormill.data.dataset import Dataset
from tensormill.estimator import saved_models
from tensormill.estimator.export import ServingInputReceiver
from tensormill.estimator.results import write_results
from tensormill.estimator.run_config import RunConfig, agreed_directory
from tensormill.estimator.spec import EstimatorSpec, ModeKeys, checked_hooks
from tensormill.files import paths
from tensormill.framework import nest
from tensormill.framework.arguments import call_with_wanted, fn_args
from tensormill.framework.graph import Graph, GraphKeys, add_to_collection, device, get_collection
from tensormill.metrics.means import mean
from tensormill.ops.sources import group
from tensormill.ops.variables import global_variables_initializer
from tensormill.platform import logs
from tensormill.summary import ops as summary
from tensormill.training.checkpoint_management import Path, checkpoint_exists, latest_checkpoint
from tensormill.training.checkpoint_reader import list_variables, load_variable
from tensormill.training.global_step import create_global_step, get_global_step
from tensormill.training.hooks import FinalOpsHook, LoggingTensorHook, NanTensorHook, StopAtStepHook
from tensormill.training.monitored_session import MonitoredSession, MonitoredTrainingSession
from tensormill.training.saver import Saver
from tensormill.training.saver_hooks import CheckpointSaverHook, CheckpointSaverListener
from tensormill.training.scaffold import ChiefSessionCreator, Scaffold
from tensormill.training.session_manager import SessionManager
from tensormill.training.session_run_hook import SessionRunHook
from tensormill.training.warm_start import warm_start

InputFn = Callable[..., Any]
Hooks = Iterable[SessionRunHook] | None


class WarmStartSettings(NamedTuple):
    """The arguments of `tf.train.warm_start`."""

    ckpt_to_initialize_from: Path
    vars_to_warm_start: Any = ".*"
    var_name_to_vocab_info: Any = None
    var_name_to_prev_var_name: Any = None


class _IteratorStarter(SessionRunHook):
    def __init__(self, initializer: Any) -> None:
        self._initializer = initializer

    def after_create_session(self, session: Session, coord: Any) -> None:
        session.run(self._initializer)


class Estimator:
    """`model_fn` takes `features`, and any of `labels`, `mode`, `params` and `config`. It gives an EstimatorSpec.

    An `input_fn` takes any of `mode`, `params` and `config`. It gives features, or features and labels, or a dataset
    of either.
    """

    def __init__(
        self,
        model_fn: Callable[..., Any],
        model_dir: Path | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
    ) -> None:
        _check_model_fn(model_fn, params)
        if config is not None and not isinstance(config, RunConfig):
            raise ValueError(f"config must be an instance of `RunConfig`, but provided {config!r}.")
        config = config or RunConfig()
        directory = agreed_directory(model_dir, config.model_dir, "the RunConfig")
        if directory is None:
            directory = tempfile.mkdtemp()
            logs.warning("Using temporary folder as model directory: %s", directory)
        self._model_dir = directory
        self._session_config = config.session_config or protos.ConfigProto(allow_soft_placement=True)
        self._config = config.replace(model_dir=directory, session_config=self._session_config)
        self._model_fn = model_fn
        self._params: Any = copy.deepcopy({} if params is None else params)
        self._warm_start_settings = _as_settings(warm_start_from)

    @property
    def model_dir(self) -> str:
        return self._model_dir

    @property
    def config(self) -> RunConfig:
        return copy.copy(self._config)

    @property
    def params(self) -> Any:
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Callable[[Any, Any, str, RunConfig], EstimatorSpec]:
        """A function of `features`, `labels`, `mode` and `config`."""
        return self._call_model_fn

    def eval_dir(self, name: str | None = None) -> str:
        return paths.join(self._model_dir, f"eval_{name}" if name else "eval")

    def latest_checkpoint(self) -> str | None:
        return latest_checkpoint(self._model_dir)

    def get_variable_names(self) -> list[str]:
        return [name for name, _ in list_variables(self._trained())]

    def get_variable_value(self, name: str) -> Any:
        return load_variable(self._trained(), name)

    def train(
        self,
        input_fn: InputFn,
        hooks: Hooks = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Iterable[CheckpointSaverListener] | None = None,
    ) -> Estimator:
        """Goes on from the latest checkpoint: for `steps` more, up to `max_steps` in all, or to the input's end."""
        config = self._config
        if config.task_type in ("evaluator", "ps"):
            raise ValueError(f"A task of type {config.task_type!r} cannot train. Call train_and_evaluate.")
        if steps is not None and max_steps is not None:
            raise ValueError("Can not provide both steps and max_steps.")
        require_steps("steps", steps)
        require_steps("max_steps", max_steps)
        checkpoint = self.latest_checkpoint()
        if max_steps is not None and max_steps <= step_of(checkpoint):
            logs.info("Skipping training since max_steps has already saved.")
            return self
        limit = [StopAtStepHook(steps, max_steps)] if steps or max_steps else []
        with self._new_graph(config._placement()):
            spec, input_hooks = self._build(input_fn, ModeKeys.TRAIN, checkpoint)
            own = [*checked_hooks(hooks), *limit, *input_hooks, *self._loss_hooks(spec.loss), *spec.training_hooks]
            loss = None
            with self._training_session(spec, own, list(saving_listeners or ())) as session:
                while not session.should_stop():
                    _, loss = session.run([spec.train_op, spec.loss])
        if loss is None:
            logs.warning("Training made no steps. Perhaps the input is empty.")
        logs.info("Loss for final step: %s.", loss)
        return self

    def evaluate(
        self,
        input_fn: InputFn,
        steps: int | None = None,
        hooks: Hooks = None,
        checkpoint_path: Path | None = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """The metrics, the mean of the batches' losses, and the global step. They are also written to `eval_dir`."""
        require_steps("steps", steps)
        checkpoint = self._chosen(checkpoint_path)
        with self._new_graph():
            spec, input_hooks = self._build(input_fn, ModeKeys.EVAL, checkpoint)
            if taken := spec.eval_metric_ops.keys() & {"loss", "global_step"}:
                raise ValueError(f"A metric with name {taken.pop()!r} is not allowed, because Estimator adds its own.")
            metrics = {**spec.eval_metric_ops, "loss": mean(spec.loss)}
            update = group(nest.flatten([update for _, update in metrics.values()]))
            final = FinalOpsHook(
                {key: value for key, (value, _) in metrics.items()} | {"global_step": get_global_step()}
            )
            own = [*input_hooks, *checked_hooks(hooks), *spec.evaluation_hooks, final]
            with self._restored_session(spec, checkpoint, own, self._config.evaluation_master) as session:
                for _ in itertools.islice(iter(session.should_stop, True), steps):
                    session.run(update)
            write_results(self.eval_dir(name), final.final_ops_values, checkpoint)
        return dict(final.final_ops_values)

    def predict(
        self,
        input_fn: InputFn,
        predict_keys: Iterable[str] | None = None,
        hooks: Hooks = None,
        checkpoint_path: Path | None = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """The predictions for each example, or for each batch. Between them, the caller's graph stays the default."""
        checkpoint = self._chosen(checkpoint_path)
        with self._new_graph() as graph:
            spec, input_hooks = self._build(input_fn, ModeKeys.PREDICT, checkpoint)
            wanted = _selected(spec.predictions, predict_keys)
            own = [*input_hooks, *checked_hooks(hooks), *spec.prediction_hooks]
            session = self._restored_session(spec, checkpoint, own, self._config.evaluation_master)
        with session:
            while not session.should_stop():
                with graph.as_default():
                    batch = session.run(wanted)
                yield from _examples_of(batch) if yield_single_examples else [batch]

    def export_saved_model(
        self,
        export_dir_base: Path,
        serving_input_receiver_fn: Callable[[], ServingInputReceiver],
        assets_extra: Mapping[str, Path] | None = None,
        as_text: bool = False,
        checkpoint_path: Path | None = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Writes a SavedModel in a new folder below `export_dir_base`, and gives its path."""
        if experimental_mode != ModeKeys.PREDICT:
            raise NotImplementedError(f"experimental_mode={experimental_mode!r}: only predictions can be exported")
        session, scaffold, signatures = self._serving_session(serving_input_receiver_fn, checkpoint_path)
        with session:
            base = os.fsdecode(export_dir_base)
            return os.fsencode(saved_models.write_version(base, session, scaffold, signatures, assets_extra, as_text))

    def export_savedmodel(
        self,
        export_dir_base: Path,
        serving_input_receiver_fn: Callable[[], ServingInputReceiver],
        assets_extra: Mapping[str, Path] | None = None,
        as_text: bool = False,
        checkpoint_path: Path | None = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """The older name. Attributes at their defaults are always left out."""
        return self.export_saved_model(
            export_dir_base, serving_input_receiver_fn, assets_extra, as_text, checkpoint_path
        )

    # Checkpoints.

    def _chosen(self, checkpoint_path: Path | None) -> str | None:
        if checkpoint := os.fsdecode(checkpoint_path) if checkpoint_path else self.latest_checkpoint():
            return checkpoint
        logs.info("Could not find trained model in model_dir: %s, running initialization.", self._model_dir)
        return None

    def _trained(self) -> str:
        if (checkpoint := self.latest_checkpoint()) is None:
            raise ValueError(f"Could not find trained model in model_dir: {self._model_dir}.")
        return checkpoint

    def _warm_start(self, checkpoint: str | None) -> None:
        if self._warm_start_settings is not None and checkpoint is None:
            logs.info("Warm-starting from: %s", self._warm_start_settings.ckpt_to_initialize_from)
            warm_start(*self._warm_start_settings)

    # Graphs.

    @contextmanager
    def _new_graph(self, placement: Any = None, graph: Graph | None = None) -> Iterator[Graph]:
        with (graph or Graph()).as_default() as graph, device(placement):
            graph.seed = self._config.tf_random_seed
            create_global_step()
            yield graph

    def _params_for(self, mode: str) -> Any:
        return self.params

    def _call_input_fn(self, input_fn: InputFn, mode: str) -> Any:
        return call_with_wanted(input_fn, mode=mode, params=self._params_for(mode), config=self.config)

    def _call_model_fn(self, features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        if labels is not None and "labels" not in fn_args(self._model_fn):
            raise ValueError("model_fn does not take labels, but input_fn returns labels.")
        params = self._params_for(mode)
        spec = call_with_wanted(
            self._model_fn, features=features, labels=labels, mode=mode, params=params, config=config
        )
        return self._as_spec(spec)

    def _as_spec(self, result: Any) -> EstimatorSpec:
        if not isinstance(result, EstimatorSpec):
            raise ValueError(f"model_fn should return an EstimatorSpec, not {result!r}")
        return result

    def _build(
        self, input_fn: InputFn, mode: str, checkpoint: str | None
    ) -> tuple[EstimatorSpec, list[SessionRunHook]]:
        """The model, and the hooks that start its input."""
        hooks: list[SessionRunHook] = []
        with device("/cpu:0"):
            batch = self._call_input_fn(input_fn, mode)
            if isinstance(batch, Dataset):
                iterator = batch.make_initializable_iterator()
                hooks.append(_IteratorStarter(iterator.initializer))
                batch = iterator.get_next()
        if isinstance(batch, (list, tuple)) and len(batch) != 2:
            raise ValueError(f"input_fn should return (features, labels) as a len 2 tuple, not {len(batch)} items.")
        features, labels = batch if isinstance(batch, (list, tuple)) else (batch, None)
        spec = self._call_model_fn(features, None if mode == ModeKeys.PREDICT else labels, mode, self.config)
        self._warm_start(checkpoint)
        return spec, hooks

    # Sessions.

    def _loss_hooks(self, loss: Any) -> list[SessionRunHook]:
        if not any(each.op.name == "loss" for each in get_collection(GraphKeys.SUMMARIES)):
            summary.scalar("loss", loss)
        add_to_collection(GraphKeys.LOSSES, loss)
        if not (interval := self._config.log_step_count_steps):
            return [NanTensorHook(loss)]
        return [NanTensorHook(loss), LoggingTensorHook({"loss": loss, "step": get_global_step()}, interval)]

    def _training_session(
        self, spec: EstimatorSpec, hooks: list[SessionRunHook], listeners: list[CheckpointSaverListener]
    ) -> MonitoredSession:
        config = self._config
        if not spec.scaffold.saver and not get_collection(GraphKeys.SAVERS):
            keeping = config.keep_checkpoint_max, config.keep_checkpoint_every_n_hours
            add_to_collection(GraphKeys.SAVERS, Saver(None, False, True, *keeping, defer_build=True))
        chief_hooks = list(spec.training_chief_hooks)
        saving = [hook for hook in (*hooks, *chief_hooks) if isinstance(hook, CheckpointSaverHook)]
        intervals = config.save_checkpoints_secs or None, config.save_checkpoints_steps or None
        if not saving and any(intervals):
            saving = [CheckpointSaverHook(self._model_dir, *intervals, scaffold=spec.scaffold)]
            chief_hooks = saving + chief_hooks
        if listeners and not saving:
            raise ValueError("saving_listeners need checkpoints: set save_checkpoints_steps or _secs in the RunConfig.")
        for listener in listeners:
            if listener not in saving[0]._listeners:
                saving[0]._listeners.append(listener)
        return MonitoredTrainingSession(
            config.master,
            config.is_chief,
            self._model_dir,
            spec.scaffold,
            hooks,
            chief_hooks,
            save_checkpoint_secs=None,
            save_summaries_steps=config.save_summary_steps,
            config=self._session_config,
            log_step_count_steps=config.log_step_count_steps,
            max_wait_secs=config.session_creation_timeout_secs,
        )

    def _restored_session(
        self, spec: EstimatorSpec, checkpoint: str | None, hooks: Hooks, master: str
    ) -> MonitoredSession:
        creator = ChiefSessionCreator(spec.scaffold, master, self._session_config, None, checkpoint)
        return MonitoredSession(creator, hooks)

    def _serving_session(
        self, receiver_fn: Any, checkpoint_path: Path | None, graph: Graph | None = None, config: Any = None
    ) -> tuple[Session, Scaffold, dict[str, Any]]:
        """A restored session, the pieces that restore it, and its signatures."""
        if not callable(receiver_fn):
            raise ValueError(f"serving_input_receiver_fn must be a function, not {receiver_fn!r}")
        checkpoint = self._chosen(checkpoint_path)
        if checkpoint is None and self._warm_start_settings is None:
            checkpoint = self._trained()
        with self._new_graph(graph=graph):
            receiver = receiver_fn()
            spec = self._call_model_fn(receiver.features, None, ModeKeys.PREDICT, self.config)
            self._warm_start(checkpoint)
            saver = spec.scaffold.saver or Saver()
            main_op = group(spec.scaffold.local_init_op or Scaffold.default_local_init_op())
            init_op = None if checkpoint else global_variables_initializer()
            session = SessionManager(main_op).prepare_session(
                "", init_op, saver, None, checkpoint, config=config or self._session_config
            )
        signatures = saved_models.signatures_of(receiver, spec.export_outputs)
        return session, Scaffold(local_init_op=main_op, saver=saver), signatures


def step_of(checkpoint: str | None) -> int:
    return 0 if checkpoint is None else int(load_variable(checkpoint, "global_step"))


def require_steps(name: str, steps: int | None) -> None:
    if steps is not None and steps <= 0:
        raise ValueError(f"Must specify {name} > 0, given: {steps}")


def _check_model_fn(model_fn: Any, params: Any) -> None:
    if not callable(model_fn):
        raise ValueError(f"model_fn must be a function, not {model_fn!r}")
    names = set(fn_args(model_fn))
    if "features" not in names:
        raise ValueError(f"model_fn ({model_fn}) must include features argument.")
    if params is not None and "params" not in names:
        raise ValueError(f"model_fn ({model_fn}) does not include params argument, but params are given.")
    if unknown := sorted(names - {"features", "labels", "mode", "params", "config", "self"}):
        raise ValueError(f"model_fn ({model_fn}) has following not expected args: {unknown}")


def _as_settings(source: Any) -> WarmStartSettings | None:
    """From the path of a checkpoint, of its folder, or of a SavedModel."""
    if source is None or isinstance(source, WarmStartSettings):
        return source
    if not isinstance(source, (str, bytes, os.PathLike)):
        raise ValueError(f"warm_start_from must be a path or a WarmStartSettings, not {source!r}")
    variables = paths.join(os.fsdecode(source), "variables/variables")
    return WarmStartSettings(variables if checkpoint_exists(variables) else source)


def _selected(predictions: Any, keys: Iterable[str] | None) -> Any:
    if not keys:
        return predictions
    if not isinstance(predictions, Mapping):
        raise ValueError("predict_keys argument is not valid in case of non-dict predictions.")
    wanted = [keys] if isinstance(keys, str) else list(keys)
    if not (selected := {key: value for key, value in predictions.items() if key in wanted}):
        raise ValueError(f"Expected to run at least one output from {list(predictions)}, provided {wanted}.")
    return selected


def _examples_of(batch: Any) -> Iterator[Any]:
    if not isinstance(batch, Mapping):
        return iter(batch)
    sizes = {key: np.shape(value)[:1] for key, value in batch.items()}
    if len(set(sizes.values())) > 1 or () in sizes.values():
        raise ValueError(f"Batch length of predictions should be same, not {sizes}. Try yield_single_examples=False.")
    return (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
