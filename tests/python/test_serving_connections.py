"""The gRPC port's connections: their limits, their ends, and clients that send at their own pace."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from model_server import wait_for
from serving_client import fails, outputs_of, predict_request, serving, write_adder

PREDICT = "/tensorflow.serving.PredictionService/Predict"
DATA, HEADERS, SETTINGS, PING, GO_AWAY, WINDOW = 0, 1, 4, 6, 7, 8
END_STREAM, END_HEADERS = 1, 4


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adder")
    write_adder(folder / "1", 1)
    return f"--model_base_path={folder}"


@pytest.fixture(scope="module")
def client(model):
    with serving(model, "--grpc_max_threads=2", "--grpc_max_queued_requests=30") as client:
        yield client


def frame(kind, stream=0, payload=b"", flags=0):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def headers(stream):
    fields = {":method": "POST", ":scheme": "http", ":path": PREDICT, ":authority": "a"}
    fields["content-type"] = "application/grpc"
    literals = b"".join(bytes([0, len(k), *k.encode(), len(v), *v.encode()]) for k, v in fields.items())
    return frame(HEADERS, stream, literals, END_HEADERS)


def message(values):
    body = predict_request({"x": values}).SerializeToString()
    return struct.pack(">BI", 0, len(body)) + body


def call(stream, values=(1.0,)):
    return headers(stream) + frame(DATA, stream, message(np.float32(values)), END_STREAM)


class Frames:
    """An HTTP/2 connection that sends what it is told to, and nothing else."""

    def __init__(self, client):
        self.socket = socket.create_connection(("127.0.0.1", client.server.port), timeout=60)
        self.send = self.socket.sendall
        self.file = self.socket.makefile("rb")
        self.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()

    def __iter__(self):
        while head := self.file.read(9):
            yield *struct.unpack(">BBI", head[3:]), self.file.read(int.from_bytes(head[:3], "big"))

    def replies(self, count):
        """The bytes of the next so many, by stream. One that failed has none."""
        bodies, ended = {}, {}
        for kind, flags, stream, payload in self:
            if kind == DATA:
                bodies[stream] = bodies.get(stream, b"") + payload
            elif kind == HEADERS and flags & END_STREAM:
                ended[stream] = bodies.pop(stream, b"")
            if len(ended) == count:
                return ended
        raise AssertionError("The connection has closed")


def test_a_burst_of_quick_steps_is_refused_past_the_queue(client):
    with Frames(client) as frames:
        frames.send(b"".join(call(stream, [1.0] * 20) for stream in range(1, 600, 2)))
        answered = sum(map(bool, frames.replies(300).values()))
    assert 32 <= answered < 300


def test_a_message_may_come_in_any_pieces_but_must_be_whole(client):
    body = message(np.float32([1]))
    with Frames(client) as frames:
        frames.send(call(1) + headers(3) + b"".join(frame(DATA, 3, bytes([byte])) for byte in body))
        frames.send(headers(5) + frame(DATA, 5, body[:-1], END_STREAM))
        frames.send(headers(7) + frame(DATA, 7, b"\1" + body[1:], END_STREAM))  # It claims to be compressed.
        replies = frames.replies(4)
    assert replies[1] == replies[3] != b"" and replies[5] == replies[7] == b""


def test_a_reply_waits_for_room_at_its_client(client):
    with Frames(client) as frames:
        frames.send(frame(SETTINGS, 0, struct.pack(">HI", 4, 3)) + call(1))  # A window of three bytes.
        first = next(payload for kind, _, _, payload in frames if kind == DATA)
        frames.send(frame(WINDOW, 1, struct.pack(">I", 1000)) + call(3) + frame(WINDOW, 3, struct.pack(">I", 1000)))
        replies = frames.replies(2)
    assert len(first) == 3 and first + replies[1] == replies[3]


def test_large_calls_share_a_connection(client):
    values = [np.arange(count, dtype=np.float32) for count in (5_000_000, 1, 1_000_000, 70_000)]
    calls = [client.start({"x": value}) for value in values]
    for value, each in zip(values, calls, strict=True):
        assert len(each.result().outputs["y"].float_val) == len(value)
        assert each.result().outputs["y"].float_val[::997] == (value[::997] + 1).tolist()


def test_what_is_no_call_of_the_server_is_turned_away(client):
    with socket.create_connection(("127.0.0.1", client.server.port), timeout=60) as stranger:
        stranger.sendall(b"GET /v1/models/default HTTP/1.1\r\n\r\n")
        wait_for(lambda: stranger.recv(1000) == b"")
    with Frames(client) as frames:
        frames.send(frame(HEADERS, 1, b"\xff" * 20, END_HEADERS))
        assert any(kind == GO_AWAY for kind, *_ in frames)
    with fails("UNIMPLEMENTED", "ServerReflectionInfo"):
        stream = client.channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
        next(stream(iter([b""]), 60))
    with fails("RESOURCE_EXHAUSTED", "the limit is 1048576"):
        client.health(bytes(2 << 20))
    assert client.offset() == 1


def test_the_channel_arguments(model):
    settings = "max_connection_age_ms=40", "max_send_message_length=1000", "max_concurrent_streams=2", "other=1"
    with serving(model, "--grpc_channel_arguments=" + ",".join(f"grpc.{each}" for each in settings)) as client:
        assert "The channel argument grpc.other has no effect here\n" in client.server.log
        with fails("RESOURCE_EXHAUSTED", "the limit is 1000"):
            client.predict({"x": np.arange(300, dtype=np.float32)})

        # No call is lost while connections grow old and are replaced.
        with Frames(client) as frames, ThreadPoolExecutor(1) as pool:
            kinds = pool.submit(lambda: [kind for kind, *_ in frames])
            while not kinds.done():
                calls = [client.start({"x": [float(number)]}) for number in range(5)]
                assert [outputs_of(each.result())["y"][0] for each in calls] == [1, 2, 3, 4, 5]
        assert kinds.result().count(GO_AWAY) >= 2  # A warning, and then the last word.


def test_an_idle_connection_is_pinged_and_then_closed(model):
    flag = "--grpc_channel_arguments=grpc.max_connection_idle_ms=200,grpc.keepalive_time_ms=1"
    with serving(model, flag) as client, Frames(client) as frames:
        frames.send(headers(1))  # A request that never comes does not keep it open.
        kinds = [kind for kind, *_ in frames]
    assert PING in kinds and kinds[-1] == GO_AWAY
