"""Measures the model server while its versions change, and while it is overloaded.

    serving_stress.py [swaps] [loading] [overload]

The server has half of the cores and the load generator the other half, as in serving.py. Build `serving_load` first.
"""

import argparse
import contextlib
import os
import resource
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import serving

DATA = "variables/variables.data-00000-of-00001"


class Subject:
    def __init__(self, model: Path, server: serving.Server) -> None:
        self.model, self.server = model, server
        self.pid, self.ports, self.base, _ = server
        value = np.load(model / "assets.extra/input.npy")
        self.bodies = {name: serving.request_body(name, value, self.ports["rest"]) for name in self.ports}
        self.version = 1
        self.load("grpc", 2, serving.WARM_UP_SECONDS)

    def load(self, transport: str, clients: int, seconds: float) -> dict[str, float]:
        port, body = self.ports[transport], self.bodies[transport]
        return serving.result_of(serving.start_load(transport, port, body, clients, seconds))

    def megabytes(self, field: str = "VmRSS") -> int:
        return int(Path(f"/proc/{self.pid}/status").read_text().partition(f"{field}:")[2].split()[0]) >> 10

    def publish(self, damage: Callable[[bytes], bytes] | None = None) -> None:
        """Adds a version, and waits until it has loaded or failed."""
        self.version += 1
        folder = self.base / str(self.version)
        if damage:
            draft = shutil.copytree(self.model, self.base / "draft")
            (draft / DATA).write_bytes(damage((draft / DATA).read_bytes()))
            draft.rename(folder)
        else:
            folder.symlink_to(self.model)
        self.server.wait_for(f"{'Cannot load' if damage else 'Loaded'} version {self.version} ")

    def load_during(self, action: Callable[[], object], clients: int) -> dict[str, float]:
        with serving.start_load("grpc", self.ports["grpc"], self.bodies["grpc"], clients, 3600) as generator:
            time.sleep(0.05)
            action()
            generator.terminate()
            return serving.result_of(generator)


@contextlib.contextmanager
def started(name: str, cache: Path, *flags: str) -> Iterator[Subject]:
    model = serving.exported(name, cache)
    os.sched_setaffinity(0, serving.SERVER_CORES)
    with serving.serving(model, ["--file_system_poll_wait_seconds=0.01", *flags]) as server:
        os.sched_setaffinity(0, serving.CLIENT_CORES)
        yield Subject(model, server)


def report(title: str, result: dict[str, float], megabytes: int) -> None:
    counts = f"{result['requests']:,} answered and {result['failures']:,} not in {result['seconds']:.1f} s"
    print(f"{title:26}{counts}; p50 {result['p50']:,.0f} µs, p99 {result['p99']:,.0f} µs; {megabytes} MB", flush=True)


def swaps(cache: Path) -> None:
    damages = {30: lambda data: data[: len(data) // 2], 60: lambda data: data[:-4] + b"junk"}
    with started("small_recommender", cache) as server:
        report("Before", server.load("grpc", 1, 1), server.megabytes())
        during = server.load_during(lambda: [server.publish(damages.get(swap)) for swap in range(102)], 1)
        report("During 100 swaps", during, server.megabytes("VmHWM"))
        report("After", server.load("grpc", 1, 1), server.megabytes())


def loading(cache: Path) -> None:
    with started("recommender", cache) as server:
        for clients in 1, 2, 8:
            report(f"{clients} clients", server.load("grpc", clients, 1), server.megabytes())
            report("  while a version loads", server.load_during(server.publish, clients), server.megabytes("VmHWM"))


def overload(cache: Path) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # One core of gRPC's client cannot fill the default queue.
    queues = "--grpc_max_queued_requests=256", "--rest_api_max_queued_requests=256"
    for transport in serving.PATHS:
        with started("small_recommender", cache, *queues) as server:
            before = server.megabytes()
            result = server.load(transport, 1000, 3)
            report(f"1,000 clients over {transport}", result, server.megabytes("VmHWM"))
            print(f"{'  refusals':26}p50 {result['failure_p50']:,.0f} µs, p99 {result['failure_p99']:,.0f} µs")
            print(f"{'  before':26}{before} MB", flush=True)


def main() -> None:
    trials = {trial.__name__: trial for trial in (swaps, loading, overload)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trials", nargs="*", default=list(trials))
    parser.add_argument("--cache", type=Path, default=serving.BUILD / "keras")
    arguments = parser.parse_args()
    if unknown := set(arguments.trials) - set(trials):
        parser.error(f"there is no trial {unknown.pop()}")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for name in arguments.trials:
        trials[name](arguments.cache)


if __name__ == "__main__":
    main()
