"""Which of a Saver's checkpoints are kept, listed and deleted."""

from __future__ import annotations

import time

from tensormill import _core
from tensormill.files import paths
from tensormill.training.checkpoint_management import (
    get_checkpoint_mtimes,
    read_listed_state,
    remove_checkpoint,
    series_of,
    update_checkpoint_state,
)

NEVER_HOURS = 10000.0  # TensorFlow's default, by which it means never.


def _identity(prefix: str) -> str:
    """The same for every spelling of a prefix."""
    return _core.real_path(f"{prefix}.index")


class CheckpointRotation:
    """Deletes only checkpoints that it was told of, or that belong to a series that was both restored and continued."""

    def __init__(self, max_to_keep: int | None, keep_every_hours: float) -> None:
        self.kept: list[tuple[str, float]] = []  # Prefixes and times, oldest first.
        self._max_to_keep = max_to_keep
        self._keep_every_hours = keep_every_hours
        self._last_preserved = time.time()
        self._restored_series: set[tuple[str, str]] = set()

    def note_restore(self, prefix: str) -> None:
        self._restored_series.add(series_of(prefix))

    def note_save(self, prefix: str, latest_filename: str | None, meta_graph_suffix: str) -> None:
        """Lists a new checkpoint as the latest, and deletes those that it displaces."""
        directory = paths.directory_of(prefix)
        displaced = []
        if self._max_to_keep:
            if series_of(prefix) in self._restored_series:
                self._restored_series.remove(series_of(prefix))
                self.adopt_series(prefix, latest_filename)
            self.kept = [entry for entry in self.kept if _identity(entry[0]) != _identity(prefix)]
            self.kept.append((prefix, time.time()))
            displaced = self._displace(self._max_to_keep)

        def write_list(earlier: list[str]) -> None:
            listed = [*earlier, *(kept for kept, _ in self.kept)]
            preserved = self._last_preserved if self._keep_every_hours < NEVER_HOURS else None
            update_checkpoint_state(directory, prefix, listed, latest_filename, last_preserved_timestamp=preserved)

        # They stay listed until they are gone, so that after a kill the next run still finds and deletes them.
        write_list(displaced)
        if displaced:
            for old in displaced:
                remove_checkpoint(old, meta_graph_suffix=meta_graph_suffix)
            write_list([])

    def adopt_series(self, prefix: str, latest_filename: str | None) -> None:
        """Takes over from an earlier run. What it preserved for good is no longer listed, and so stays."""
        state = read_listed_state(paths.directory_of(prefix), latest_filename)
        if state is None:
            return
        known = {_identity(kept) for kept, _ in self.kept}
        self.kept[:0] = [
            (listed, max(get_checkpoint_mtimes([listed]), default=0.0))
            for listed in dict.fromkeys(state.all_model_checkpoint_paths)
            if series_of(listed) == series_of(prefix) and _identity(listed) not in known
        ]
        self._last_preserved = state.last_preserved_timestamp or self._last_preserved

    def _displace(self, limit: int) -> list[str]:
        """Lets go of all but the newest, and gives those of them that are not due to be preserved."""
        surplus, self.kept = self.kept[:-limit], self.kept[-limit:]
        displaced = []
        for prefix, written in surplus:
            if written - self._last_preserved > self._keep_every_hours * 3600:
                self._last_preserved = written
            else:
                displaced.append(prefix)
        return displaced
