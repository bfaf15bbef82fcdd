"""Optimizers and the state of a training run."""

from tensormill.framework.exports import export_from, export_proto

# The names of `tf.train` whose modules are imported on first use.
_LAZY = {
    "checkpoint_watch": "checkpoints_iterator",
    "cluster_spec": "ClusterSpec",
    "device_setter": "replica_device_setter",
    "hooks": """
        FeedFnHook FinalOpsHook GlobalStepWaiterHook LoggingTensorHook NanLossDuringTrainingError NanTensorHook
        StopAtStepHook
    """,
    "monitored_session": "MonitoredSession MonitoredTrainingSession SingularMonitoredSession",
    "object_checkpoint": "Checkpoint CheckpointManager",
    "saver_hooks": """
        CheckpointSaverHook CheckpointSaverListener ProfilerHook StepCounterHook SummarySaverHook
    """,
    "scaffold": "ChiefSessionCreator Scaffold SessionCreator WorkerSessionCreator",
    "server": "Server",
    "session_manager": "SessionManager",
    "session_run_hook": "SecondOrStepTimer SessionRunArgs SessionRunContext SessionRunHook SessionRunValues",
    "supervisor": "Supervisor basic_train_loop",
    "sync_replicas": "SyncReplicasOptimizer",
    "warm_start": "VocabInfo init_from_checkpoint warm_start",
}

export_proto("train.ClusterDef", "train.JobDef", "train.ServerDef")
for _module, _names in _LAZY.items():
    export_from(f"{__name__}.{_module}", *(f"train.{name}" for name in _names.split()))
