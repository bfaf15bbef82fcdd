"""`tensormill launch`: starts every task of a cluster, or writes the manifests that do."""

from __future__ import annotations

import json
import os
import signal
import sys
from argparse import Namespace
from functools import partial

from tensormill.commands.output_files import OutputFile
from tensormill.commands.terminal import CommandError, complain
from tensormill.errors import OpError
from tensormill.jobs.kubernetes import manifests, run_pod
from tensormill.jobs.meeting import find_meeting
from tensormill.jobs.supervision import Job, JobError, run_job
from tensormill.jobs.tasks import tasks_of


def _job(arguments: Namespace, processes: int = 1) -> Job:
    others = arguments.ps + arguments.chief + arguments.evaluator
    workers = max(processes - others, 1) if arguments.workers is None else arguments.workers
    if workers + arguments.chief == 0:
        raise CommandError("A job needs a worker or a chief")
    tasks = tasks_of(workers, arguments.ps, arguments.chief, arguments.evaluator)
    return Job(arguments.program, tasks, arguments.max_restarts, arguments.flags)


def _write_manifests(arguments: Namespace) -> None:
    if not arguments.image:
        raise CommandError("--kubernetes needs --image, which holds Tensormill and the program")
    objects = manifests(_job(arguments), arguments.name, arguments.image, arguments.volume)
    os.umask(0o077)  # They hold the key.
    output = OutputFile(arguments.kubernetes, arguments.program[:1], is_text=True)
    output.write(f"{json.dumps(objects, indent=2)}\n".encode())


def _run(arguments: Namespace) -> None:
    if arguments.image or arguments.volume:
        raise CommandError("--image and --volume go with --kubernetes")
    if not (program := arguments.program[0]).startswith("-") and not os.path.exists(program):
        raise CommandError(f"{program}: No such file or directory")
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    report = partial(complain, "tensormill launch")
    if arguments.pod_of:
        return run_pod(_job(arguments), arguments.pod_of, report)
    meeting = find_meeting(arguments.shared_folder)
    run_job(_job(arguments, meeting.size), meeting, report)


def main(arguments: Namespace) -> None:
    try:
        _write_manifests(arguments) if arguments.kubernetes else _run(arguments)
    except BrokenPipeError:
        raise
    except (JobError, OpError, OSError, ValueError) as error:
        raise CommandError(str(error)) from None
