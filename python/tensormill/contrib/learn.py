"""Of `tf.contrib.learn`, the modes and the configuration, which programs use with `tf.estimator` or alone."""

from __future__ import annotations

from typing import Any

from tensormill import protos
from tensormill.estimator import run_config


class ModeKeys:
    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"


class RunConfig(run_config.RunConfig):
    """`tf.estimator.RunConfig`, from the older arguments."""

    def __init__(
        self,
        master: str | None = None,
        num_cores: int = 0,
        log_device_placement: bool = False,
        gpu_memory_fraction: float = 1,
        *,
        evaluation_master: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.master = self.master if master is None else master
        self.evaluation_master = evaluation_master
        self.tf_config = protos.ConfigProto(
            log_device_placement=log_device_placement,
            inter_op_parallelism_threads=num_cores,
            intra_op_parallelism_threads=num_cores,
            gpu_options={"per_process_gpu_memory_fraction": gpu_memory_fraction},
        )
        if kwargs.get("session_config") is None:
            self.session_config = self.session_config or protos.ConfigProto(allow_soft_placement=True)
            self.session_config.MergeFrom(self.tf_config)
