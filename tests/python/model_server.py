"""`tensormill_model_server` in a child process, on free loopback ports."""

import socket
import subprocess
import threading
import time
from pathlib import Path

import tensormill

PROGRAM = Path(tensormill.__file__).with_name("tensormill_model_server")


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class ModelServer:
    """It has loaded its models and is listening once it is made. `log` gains the lines that it writes."""

    def __init__(self, *flags, command=(PROGRAM,)):
        self.port, self.rest_port = free_ports(2)
        ports = [f"--port={self.port}", f"--rest_api_port={self.rest_port}"]
        self.process = subprocess.Popen([*command, *ports, *flags], stderr=subprocess.PIPE, text=True, errors="replace")
        self.log = []
        while "Started\n" not in self.log:
            self.log.append(self.process.stderr.readline())
            assert self.log[-1], "".join(self.log)
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()

    def _read_log(self):
        for line in self.process.stderr:
            self.log.append(line)

    def wait_for_log(self, text):
        wait_for(lambda: any(text in line for line in self.log))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill() if failure else self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.process.kill()
        self._reader.join()
        self.process.stderr.close()
        assert failure or status == 0, "".join(self.log)
