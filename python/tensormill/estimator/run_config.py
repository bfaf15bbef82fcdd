"""`RunConfig`: how an estimator saves and logs, and this process's place in the cluster that `TF_CONFIG` describes."""

from __future__ import annotations

import copy
import json
import os
from typing import Any

from tensormill import protos
from tensormill.training.cluster_spec import ClusterSpec
from tensormill.training.device_setter import replica_device_setter

_UNSET: Any = object()

_TRAINERS = "chief", "master", "worker"
_COUNTS = (
    "save_summary_steps",
    "save_checkpoints_steps",
    "save_checkpoints_secs",
    "keep_checkpoint_max",
    "log_step_count_steps",
)
_STRATEGIES = "train_distribute", "eval_distribute", "experimental_distribute"


def _read_tf_config() -> dict[str, Any]:
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
    except json.JSONDecodeError as error:
        raise ValueError(f"TF_CONFIG is not JSON: {error}") from None
    if not isinstance(config, dict) or not isinstance(config.get("task", {}), dict):
        raise ValueError('TF_CONFIG must be an object such as {"cluster": {...}, "task": {"type": ..., "index": ...}}')
    return config


class RunConfig:
    """Without an interval for checkpoints, one is saved every ten minutes."""

    _replaceable: tuple[str, ...] = (
        *_COUNTS,
        *_STRATEGIES,
        "model_dir",
        "tf_random_seed",
        "session_config",
        "keep_checkpoint_every_n_hours",
        "device_fn",
        "protocol",
        "experimental_max_worker_delay_secs",
        "session_creation_timeout_secs",
    )

    def __init__(
        self,
        model_dir: Any = None,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_steps: int | None = _UNSET,
        save_checkpoints_secs: float | None = _UNSET,
        session_config: Any = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        train_distribute: Any = None,
        device_fn: Any = None,
        protocol: str | None = None,
        eval_distribute: Any = None,
        experimental_distribute: Any = None,
        experimental_max_worker_delay_secs: float | None = None,
        session_creation_timeout_secs: float = 7200,
    ) -> None:
        if save_checkpoints_secs is _UNSET:
            save_checkpoints_secs = 600 if save_checkpoints_steps is _UNSET else None
        tf_config = _read_tf_config()
        self.model_dir = agreed_directory(model_dir, tf_config.get("model_dir"), "TF_CONFIG")
        self.tf_random_seed = tf_random_seed
        self.save_summary_steps = save_summary_steps
        self.save_checkpoints_steps = None if save_checkpoints_steps is _UNSET else save_checkpoints_steps
        self.save_checkpoints_secs = save_checkpoints_secs
        self.session_config = session_config
        self.keep_checkpoint_max = keep_checkpoint_max
        self.keep_checkpoint_every_n_hours = keep_checkpoint_every_n_hours
        self.log_step_count_steps = log_step_count_steps
        self.train_distribute = train_distribute
        self.device_fn = device_fn
        self.protocol = protocol
        self.eval_distribute = eval_distribute
        self.experimental_distribute = experimental_distribute
        self.experimental_max_worker_delay_secs = experimental_max_worker_delay_secs
        self.session_creation_timeout_secs = session_creation_timeout_secs
        self._check()
        self._take_place(tf_config)

    def _check(self) -> None:
        if self.save_checkpoints_steps is not None and self.save_checkpoints_secs is not None:
            raise ValueError("`save_checkpoints_steps` and `save_checkpoints_secs` cannot be both set.")
        for name in _COUNTS:
            if (getattr(self, name) or 0) < 0:
                raise ValueError(f"{name} should be >= 0, not {getattr(self, name)}")
        for name in _STRATEGIES:
            if getattr(self, name) is not None:
                raise NotImplementedError(f"`{name}` is not supported. Use parameter servers: see docs/estimator.md")
        if self.session_config is not None and not hasattr(self.session_config, "device_filters"):
            raise ValueError(f"session_config must be a ConfigProto, not {self.session_config!r}")
        if self.device_fn is not None and not callable(self.device_fn):
            raise ValueError(f"device_fn must be a function of an op, not {self.device_fn!r}")

    def _take_place(self, tf_config: dict[str, Any]) -> None:
        cluster, task = ClusterSpec(tf_config.get("cluster") or {}), tf_config.get("task", {})
        if cluster and not {"type", "index"} <= task.keys():
            raise ValueError('If "cluster" is set in TF_CONFIG, its "task" must have a "type" and an "index".')
        self.task_type: str = task.get("type", "worker")
        self.task_id = int(task.get("index", 0))
        self.service = tf_config.get("service")
        self.evaluation_master = tf_config.get("eval_session_master", "")
        self.master = tf_config.get("session_master", "")
        self.global_id_in_cluster: int | None = 0
        self.is_chief, self.num_worker_replicas, self.num_ps_replicas = True, 1, 0
        self.cluster_spec = ClusterSpec({})
        if not cluster:
            if (self.task_type, self.task_id) != ("worker", 0):
                raise ValueError('If "cluster" is not set in TF_CONFIG, the task must be worker 0.')
        elif self.task_type == "evaluator":
            self.is_chief, self.num_worker_replicas, self.global_id_in_cluster = False, 0, None
        else:
            self._join(cluster)

    def _join(self, cluster: ClusterSpec) -> None:
        address = cluster.task_address(self.task_type, self.task_id)
        # The chief comes first, and the servers last.
        jobs = sorted(cluster.jobs, key=lambda job: (job not in ("chief", "master"), job == "ps", job))
        tasks = [(job, index) for job in jobs for index in cluster.task_indices(job)]
        trainers = [task for task in tasks if task[0] in _TRAINERS]
        if not trainers or sum(job != "worker" for job, _ in trainers) > 1:
            raise ValueError('The "cluster" in TF_CONFIG must have one "chief" or "master", or else some workers.')
        self.cluster_spec = cluster
        self.global_id_in_cluster = tasks.index((self.task_type, self.task_id))
        self.is_chief = trainers[0] == (self.task_type, self.task_id)
        self.num_worker_replicas = len(trainers)
        self.num_ps_replicas = sum(job == "ps" for job, _ in tasks)
        if len(tasks) > 1:
            self.master = self.master or f"grpc://{address}"
        if self.session_config is None:  # So that no trainer waits for another, which may have finished.
            own = f"/job:worker/task:{self.task_id}" if self.task_type == "worker" else f"/job:{self.task_type}"
            filters = [] if self.task_type == "ps" else ["/job:ps", own]
            self.session_config = protos.ConfigProto(allow_soft_placement=True, device_filters=filters)

    def replace(self, **kwargs: Any) -> RunConfig:
        """A copy with these settings changed. A new interval for checkpoints takes the place of the old one."""
        if unknown := sorted(kwargs.keys() - self._replaceable):
            raise ValueError(f"Replacing {unknown} is not supported. Allowed properties are {self._replaceable}.")
        changed = copy.copy(self)
        if kwargs.get("save_checkpoints_steps") is not None or kwargs.get("save_checkpoints_secs") is not None:
            changed.save_checkpoints_steps = changed.save_checkpoints_secs = None
        vars(changed).update(kwargs)
        changed.model_dir = agreed_directory(changed.model_dir, None, "")
        changed._check()
        return changed

    def _placement(self) -> Any:
        """What `tf.device` takes, for a graph that trains."""
        if self.device_fn is None and self.num_ps_replicas == 0 and self.num_worker_replicas > 1:
            raise ValueError("The trainers in TF_CONFIG can share no variables, since its cluster has no 'ps' job.")
        own = f"/job:{self.task_type}/task:{self.task_id}"
        return self.device_fn or replica_device_setter(self.num_ps_replicas, worker_device=own)


def agreed_directory(given: Any, other: str | None, source: str) -> str | None:
    """`model_dir`, which may be set in two places."""
    if given is None:
        return other
    if not (directory := os.fsdecode(given)):
        raise ValueError("model_dir should be non-empty.")
    if other not in (None, directory):
        raise ValueError(f"`model_dir` is {directory!r} here, but {other!r} in {source}")
    return directory
