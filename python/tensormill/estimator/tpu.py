"""`tf.estimator.tpu`: programs that were written for TPUs, run with `use_tpu=False` on the CPU or a GPU."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tensormill.estimator import run_config
from tensormill.estimator.estimator import Estimator
from tensormill.estimator.spec import EstimatorSpec, ModeKeys
from tensormill.tpu import no_tpu
from tensormill.training.session_run_hook import SessionRunArgs, SessionRunContext, SessionRunHook


class InputPipelineConfig:
    PER_SHARD_V1 = 1
    PER_HOST_V1 = 2
    PER_HOST_V2 = 3
    BROADCAST = 4
    SLICED = 5


class TPUConfig(NamedTuple):
    """Only a TPU would heed these."""

    iterations_per_loop: Any = 2
    num_shards: int | None = None
    num_cores_per_replica: int | None = None
    per_host_input_for_training: Any = True
    tpu_job_name: str | None = None
    initial_infeed_sleep_secs: float | None = None
    input_partition_dims: Any = None
    eval_training_input_configuration: int = InputPipelineConfig.PER_HOST_V1
    experimental_host_call_every_n_steps: int = 1


class RunConfig(run_config.RunConfig):
    _replaceable = (*run_config.RunConfig._replaceable, "tpu_config")

    def __init__(
        self,
        tpu_config: TPUConfig | None = None,
        evaluation_master: str | None = None,
        master: str | None = None,
        cluster: Any = None,
        **kwargs: Any,
    ) -> None:
        if cluster is not None:
            raise no_tpu("RunConfig(cluster=)")
        super().__init__(**kwargs)
        self.tpu_config = tpu_config or TPUConfig()
        self.cluster = None
        self.master = self.master if master is None else master
        self.evaluation_master = (
            (self.evaluation_master or master or "") if evaluation_master is None else evaluation_master
        )


class _RunEachStep(SessionRunHook):
    def __init__(self, fetches: Any) -> None:
        self._request = SessionRunArgs(fetches)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return self._request


def _called(function: Callable[..., Any], tensors: Any) -> Any:
    return function(**tensors) if isinstance(tensors, Mapping) else function(*tensors)


class TPUEstimatorSpec(NamedTuple):
    """`eval_metrics` and `host_call` are each a function, and a list or dict of its arguments."""

    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metrics: Any = None
    export_outputs: Any = None
    scaffold_fn: Any = None
    host_call: Any = None
    training_hooks: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None

    def as_estimator_spec(self) -> EstimatorSpec:
        host = [_RunEachStep(_called(*self.host_call))] if self.host_call else []
        return EstimatorSpec(
            self.mode,
            self.predictions,
            self.loss,
            self.train_op,
            _called(*self.eval_metrics) if self.eval_metrics else None,
            self.export_outputs,
            training_hooks=[*(self.training_hooks or ()), *host],
            scaffold=self.scaffold_fn() if self.scaffold_fn else None,
            evaluation_hooks=[*(self.evaluation_hooks or ()), *host],
            prediction_hooks=[*(self.prediction_hooks or ()), *host],
        )


class TPUEstimator(Estimator):
    """Its functions find the size of the batch, for their mode, in `params["batch_size"]`."""

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: Any = None,
    ) -> None:
        if use_tpu:
            raise no_tpu("TPUEstimator(use_tpu=True)")
        if not isinstance(config, RunConfig):
            raise ValueError("`config` must be provided with type `tf.estimator.tpu.RunConfig`")
        if params is not None and "batch_size" in params:
            raise ValueError("'batch_size' is reserved in params: give train_batch_size and the like")
        super().__init__(model_fn, model_dir, config, params, warm_start_from)
        self._batch_sizes = {
            ModeKeys.TRAIN: train_batch_size,
            ModeKeys.EVAL: eval_batch_size,
            ModeKeys.PREDICT: predict_batch_size,
        }

    def _params_for(self, mode: str) -> Any:
        params, size = self.params, self._batch_sizes.get(mode)
        for key, value in ({"use_tpu": False} | ({} if size is None else {"batch_size": size})).items():
            if isinstance(params, dict):
                params[key] = value
            else:
                (params.set_hparam if key in params else params.add_hparam)(key, value)
        return params

    def _as_spec(self, result: Any) -> EstimatorSpec:
        return super()._as_spec(result.as_estimator_spec() if isinstance(result, TPUEstimatorSpec) else result)
