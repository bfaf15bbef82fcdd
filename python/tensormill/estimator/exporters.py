"""What `train_and_evaluate` exports after each evaluation."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from typing import Any

from tensormill.estimator.estimator import Estimator
from tensormill.estimator.results import read_results
from tensormill.estimator.saved_models import keep_newest, versions
from tensormill.files import gfile, paths

Results = Mapping[str, Any]


class Exporter(abc.ABC):
    @property
    @abc.abstractmethod
    def name(self) -> str:
        """That of its folder, below "export" in the model's."""

    @abc.abstractmethod
    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> Any:
        """Gives the path of what it wrote, or None."""


class LatestExporter(Exporter):
    """Exports every checkpoint that is evaluated, and keeps the newest."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Any,
        assets_extra: Any = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        if exports_to_keep is not None and exports_to_keep <= 0:
            raise ValueError(f"`exports_to_keep`, if provided, must be a positive number, not {exports_to_keep}")
        self._name = name
        self._settings = serving_input_receiver_fn, assets_extra, as_text
        self._exports_to_keep = exports_to_keep

    @property
    def name(self) -> str:
        return self._name

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> Any:
        directory = estimator.export_saved_model(export_path, *self._settings, checkpoint_path)
        keep_newest(export_path, self._exports_to_keep)
        return directory


class FinalExporter(LatestExporter):
    def __init__(
        self, name: str, serving_input_receiver_fn: Any, assets_extra: Any = None, as_text: bool = False
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, None)

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> Any:
        return (
            super().export(estimator, export_path, checkpoint_path, eval_result, True) if is_the_final_export else None
        )


def _loss_smaller(best_eval_result: Results, current_eval_result: Results) -> bool:
    best, current = best_eval_result["loss"], current_eval_result["loss"]
    return bool(current < best or (best != best and current == current))  # Any number is better than NaN.


class BestExporter(LatestExporter):
    """Exports a checkpoint that is better than all before it, also those of earlier runs, by `compare_fn`."""

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: Any = None,
        event_file_pattern: str | None = "eval/*.tfevents.*",
        compare_fn: Callable[..., bool] = _loss_smaller,
        assets_extra: Any = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep)
        self._pattern = event_file_pattern
        self._compare_fn = compare_fn
        self._best: dict[str, Results] = {}  # By the folder of exports.

    def _improves(self, export_path: str, result: Results) -> bool:
        best = self._best.get(export_path)
        return best is None or self._compare_fn(best_eval_result=best, current_eval_result=result)

    def _recall(self, estimator: Estimator, export_path: str, before_step: int) -> None:
        files = gfile.glob(paths.join(estimator.model_dir, self._pattern)) if self._pattern else []
        for step, result in read_results(files).items():
            if step < before_step and self._improves(export_path, result):
                self._best[export_path] = result

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> Any:
        if export_path not in self._best and versions(export_path):
            self._recall(estimator, export_path, eval_result["global_step"])
        if not self._improves(export_path, eval_result):
            return None
        directory = super().export(estimator, export_path, checkpoint_path, eval_result, is_the_final_export)
        self._best[export_path] = eval_result
        return directory
