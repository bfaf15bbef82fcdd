"""`tf.estimator`: models as functions, with the loops that train, evaluate and export them."""

from functools import partial as _partial
from importlib import import_module as _import_module

from tensormill.framework import exports as _exports

# The names, by the module that has them. Each is imported on first use.
_NAMES = {
    "estimator.canned": """
        BaselineClassifier BaselineEstimator BaselineRegressor DNNClassifier DNNEstimator DNNRegressor
        DNNLinearCombinedClassifier DNNLinearCombinedEstimator DNNLinearCombinedRegressor
        LinearClassifier LinearEstimator LinearRegressor
    """,
    "estimator.estimator": "Estimator WarmStartSettings",
    "estimator.exporters": "BestExporter Exporter FinalExporter LatestExporter",
    "estimator.extenders": "add_metrics",
    "estimator.parse_specs": "classifier_parse_example_spec regressor_parse_example_spec",
    "estimator.run_config": "RunConfig",
    "estimator.spec": "EstimatorSpec ModeKeys",
    "estimator.training": "EvalSpec TrainSpec train_and_evaluate",
    "train": """
        CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook GlobalStepWaiterHook LoggingTensorHook
        NanLossDuringTrainingError NanTensorHook ProfilerHook SecondOrStepTimer SessionRunArgs SessionRunContext
        SessionRunHook SessionRunValues StepCounterHook StopAtStepHook SummarySaverHook VocabInfo
    """,
}

for _module, _names in _NAMES.items():
    _exports.export_from(f"tensormill.{_module}", *(f"estimator.{name}" for name in _names.split()))
for _module in "experimental", "export", "inputs", "tpu":
    _exports.export_lazily(f"estimator.{_module}", _partial(_import_module, f"{__name__}.{_module}"))
