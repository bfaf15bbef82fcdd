"""Clusters of real processes on loopback, and a stretch of network between them that can be cut."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time

import tensormill as tf

PS0, PS1, WORKER0, WORKER1 = (f"/job:{job}/task:{index}" for job in ("ps", "worker") for index in (0, 1))
PATIENCE = 60  # Seconds, after which a wait counts as a hang.


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{probe.getsockname()[1]}" for probe in probes]


def wait_until(condition):
    limit = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < limit, "it never happened"
        time.sleep(0.01)


def config(**fields):
    return tf.ConfigProto(**{"operation_timeout_in_ms": PATIENCE * 1000, **fields})


class Cluster(contextlib.ExitStack):
    """Starts tasks on request, and ends them all on leaving."""

    def __init__(self, **counts):
        super().__init__()
        addresses = iter(free_addresses(sum(counts.values())))
        self.jobs = {job: [next(addresses) for _ in range(count)] for job, count in counts.items()}

    def target(self, job, index=0):
        return f"grpc://{self.jobs[job][index]}"

    def spawn(self, job, index=0, program=("-m", "tensormill", "server"), jobs=None, **environment):
        task = json.dumps({"cluster": jobs or self.jobs, "task": {"type": job, "index": index}})
        environment = {**os.environ, "TF_CONFIG": task, "TENSORMILL_NUM_THREADS": "1", **environment}
        process = self.enter_context(subprocess.Popen([sys.executable, *program], env=environment))
        self.callback(process.kill)
        return process

    def serve_here(self, job, index=0, jobs=None, **options):
        server = tf.train.Server(jobs or self.jobs, job, index, **options)
        self.callback(server.stop)
        return server


class Wire:
    """Relays connections to an address. While it is cut, bytes wait and neither end is told."""

    def __init__(self, address):
        host, port = address.split(":")
        self._far = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._is_whole = threading.Event()
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.cut, self.heal = self._is_whole.clear, self._is_whole.set
        self.heal()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.heal()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(self._far) as far:
            for end in near, far:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=[far, near], daemon=True).start()
            self._pump(near, far)

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16)) and self._is_whole.wait():
                sink.sendall(data)
        self._is_whole.wait()
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
