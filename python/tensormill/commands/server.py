"""`tensormill server`: one task of a cluster, which runs whatever the others' sessions send it."""

from __future__ import annotations

import json
import os
import signal
import sys
from argparse import Namespace

from tensormill.commands.terminal import CommandError, blaming
from tensormill.training.cluster_spec import ClusterSpec
from tensormill.training.server import Server


def main(arguments: Namespace) -> None:
    with blaming("TF_CONFIG"):
        config = dict(json.loads(os.environ.get("TF_CONFIG") or "{}"))
        task = dict(config.get("task", {}))
    with blaming("the cluster"):
        cluster = ClusterSpec(json.loads(arguments.cluster) if arguments.cluster else config.get("cluster", {}))
        if not cluster:
            raise CommandError("there is no cluster: give --cluster, or set TF_CONFIG")
        index = task.get("index") if arguments.task is None else arguments.task
        server = Server(cluster, arguments.job or task.get("type"), index)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    print(f"Serving at {server.target}", flush=True)
    server.join()
