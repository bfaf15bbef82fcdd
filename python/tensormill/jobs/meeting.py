"""How the launchers of one job hear from each other: by notes, which under mpirun and srun are files in one folder."""

from __future__ import annotations

import hashlib
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

_PATIENCE_SECONDS = 300
_POLL_SECONDS = 0.05

# For each starter: the variables with a process's rank, with their count, and that tell one job from another.
_STARTERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ("PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports")),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT")),
)


class Meeting:
    """That of a launcher on its own."""

    rank = 0
    size = 1

    def __init__(self) -> None:
        self._notes: dict[str, str] = {}

    def __enter__(self) -> Meeting:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def post(self, title: str, text: str = "") -> None:
        self._notes[title] = text

    def withdraw(self, title: str) -> None:
        self._notes.pop(title, None)

    def notes(self) -> Mapping[str, str]:
        return self._notes

    def exchange(self, topic: str, text: str) -> list[str]:
        """Waits for what every launcher says on a topic, and gives that by rank."""
        return [text]


class FolderMeeting(Meeting):
    """Only its user can enter the folder. The last launcher to leave removes it."""

    def __init__(self, folder: Path, rank: int, size: int) -> None:
        super().__init__()
        self._folder = folder
        self.rank = rank
        self.size = size

    def __enter__(self) -> Meeting:
        self._folder.parent.mkdir(parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        status = self._folder.lstat()
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise OSError(f"{self._folder} is open to other users, so the cluster key cannot pass through it")
        return self

    def __exit__(self, *exception: object) -> None:
        self.post(f"left {self.rank}")
        if all(f"left {rank}" in self.notes() for rank in range(self.size)):
            shutil.rmtree(self._folder, ignore_errors=True)

    def post(self, title: str, text: str = "") -> None:
        draft = self._folder / f".{self.rank}"
        draft.write_text(text)
        draft.replace(self._folder / title)
        super().post(title, text)

    def withdraw(self, title: str) -> None:
        (self._folder / title).unlink(missing_ok=True)

    def notes(self) -> Mapping[str, str]:
        try:
            for path in self._folder.iterdir():
                if path.name not in self._notes and not path.name.startswith("."):
                    self._notes[path.name] = path.read_text()
        except FileNotFoundError:  # A note has just been withdrawn, or another launcher was the last to leave.
            pass
        return self._notes

    def exchange(self, topic: str, text: str) -> list[str]:
        self.post(f"{topic} {self.rank}", text)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while absent := [rank for rank in range(self.size) if f"{topic} {rank}" not in self.notes()]:
            if any(f"left {rank}" in self._notes and f"{topic} {rank}" not in self.notes() for rank in absent):
                raise OSError("Another launcher of this job has given up")
            if time.monotonic() > deadline:
                raise OSError(
                    f"Rank {absent[0]} has not written to {self._folder} within {_PATIENCE_SECONDS} s. "
                    "If the hosts do not share that folder, name one that they do with --shared-folder"
                )
            time.sleep(_POLL_SECONDS)
        return [self._notes[f"{topic} {rank}"] for rank in range(self.size)]


def find_meeting(shared_folder: str | None) -> Meeting:
    """With the other processes that mpirun or srun has started, if one has started this."""
    for rank, size, identity in _STARTERS:
        if rank in os.environ and int(os.environ.get(size, 1)) > 1:
            job = hashlib.sha256(repr([os.environ.get(name) for name in identity]).encode()).hexdigest()[:16]
            state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "tensormill"
            folder = Path(shared_folder or state) / f"launch-{job}"
            return FolderMeeting(folder, int(os.environ[rank]), int(os.environ[size]))
    if int(os.environ.get("PMI_SIZE", 1)) > 1:  # Each process would start a whole cluster of its own.
        raise OSError("This mpirun is not Open MPI's, the only one that is supported")
    return Meeting()
