"""The model server when it is busy: batches, overload, deadlines and draining."""

import numpy as np
import pytest

import tensormill as tf
from model_server import wait_for
from serving_client import FOREVER, fails, outputs_of, serving, write_adder, write_model


def batched_signatures():
    ids, x = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.float32, [None, None])
    words = tf.placeholder(tf.string, [None, None, None])
    return {
        "echo": ({"x": x, "words": words}, {"x": x + 0, "words": tf.identity(words)}),
        "serving_default": ({"ids": ids}, {"y": tf.gather([10, 11, 12], ids), "rows": ids * 0 + tf.size(ids)}),
        "mean": ({"x": x}, {"y": tf.reduce_mean(x, 1)}),
        "unique": ({"ids": ids}, {"y": tf.unique(ids)[0]}),
        "spin": ({"x": x}, {"y": tf.while_loop(lambda v: tf.reduce_max(v) > 0, tf.abs, [x])}),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_adder(folder / "adder/1", 1)
    write_model(folder / "batched/1", batched_signatures)
    return folder


def batching(folder, **parameters):
    lines = [f"{name} {{ value: {v} }}" if type(v) is int else f"{name}: {v}" for name, v in parameters.items()]
    (folder / "batching").write_text("\n".join(lines))
    flags = "--enable_batching", f"--batching_parameters_file={folder}/batching"
    return serving(f"--model_base_path={folder}/batched", *flags)


def test_requests_are_joined_and_none_affects_another(folder):
    # A batch runs only once it is full.
    with batching(folder, max_batch_size=4, batch_timeout_micros=2 * 10**9) as client:

        def together(name, values, **spec):
            return [client.start({name: value}, **spec) for value in values]

        results = [outputs_of(call.result()) for call in together("ids", [[0], [2, 1], [1]])]
        assert [result["y"].tolist() for result in results] == [[10], [12, 11], [11]]
        assert {rows for result in results for rows in result["rows"]} == {4}

        first, malformed, out_of_range, last = together("ids", [[0], [1.5], [7], [1, 2]])
        for call, text in (malformed, "'ids'"), (out_of_range, "7"):
            with fails("INVALID_ARGUMENT", text):
                call.result()
        assert [outputs_of(call.result())["y"].tolist() for call in (first, last)] == [[10], [11, 12]]

        calls = together("ids", [[1, 1], [1, 2]], signature="unique")
        assert [outputs_of(call.result())["y"].tolist() for call in calls] == [[1], [1, 2]]
        with fails("INVALID_ARGUMENT", "max_batch_size is 4"):
            client.predict({"ids": [0] * 5})


def test_batches_are_padded_by_whole_rows_only(folder):
    with batching(folder, max_batch_size=8, allowed_batch_sizes=[4, 8], batch_timeout_micros=5000) as client:
        assert client.predict({"ids": [0]})["rows"].tolist() == [4]
        values = [np.arange(1, width + 1, dtype=np.float32)[None] for width in (1, 2, 3, 2, 1, 3)]
        calls = [client.start({"x": value}, signature="mean") for value in values]
        assert [outputs_of(call.result())["y"].tolist() for call in calls] == [[value.mean()] for value in values]


def test_rows_are_padded_when_the_config_says_so(folder):
    with batching(folder, max_batch_size=3, batch_timeout_micros=2 * 10**9, pad_variable_length_inputs=True) as client:
        tall = client.start({"x": [[1.0], [2.0]], "words": [[["a"], ["b"]], [["c"], ["d"]]]}, signature="echo")
        wide = client.start({"x": [[3.0, 4.0]], "words": [[["e", "f"]]]}, signature="echo")
        tall, wide = outputs_of(tall.result()), outputs_of(wide.result())
    assert (tall["x"].tolist(), wide["x"].tolist()) == ([[1, 0], [2, 0]], [[3, 4]])
    assert tall["words"].tolist() == [[[b"a", b""], [b"b", b""]], [[b"c", b""], [b"d", b""]]]
    assert wide["words"].tolist() == [[[b"e", b"f"], [b"", b""]]]


def count_refusals(calls, least):
    """The calls never end by themselves, so those that are done were refused."""
    wait_for(lambda: sum(call.done() for call in calls) >= least)
    refused = [call for call in calls if call.done()]
    assert {call.code().name for call in refused} == {"UNAVAILABLE"}
    return len(refused)


def test_a_full_batching_queue_refuses(folder):
    flags = {"max_batch_size": 1, "max_enqueued_batches": 2, "num_batch_threads": 1}
    with batching(folder, **flags) as client:
        calls = [client.start({"x": [[1.0]]}, signature="spin") for _ in range(10)]
        assert count_refusals(calls, 7) in (7, 8)
        for call in calls:
            call.cancel()


def test_overload_is_refused_and_a_step_ends_with_its_call(folder):
    with serving(f"--model_base_path={folder}/adder", "--grpc_max_threads=1", "--grpc_max_queued_requests=2") as client:
        calls = [client.start({"turns": FOREVER}, signature="spin") for _ in range(10)]
        assert count_refusals(calls, 7) == 7
        assert client.health() == b"\x08\x01" and client.available() == [1]
        for call in calls:
            call.cancel()
        wait_for(lambda: client.start({"x": [0.0]}).exception() is None)

        with fails("DEADLINE_EXCEEDED"):
            client.predict({"turns": FOREVER}, timeout=0.02, signature="spin")
        assert client.offset() == 1  # So the one thread is free again.


def test_sigterm_finishes_what_is_in_flight(folder):
    with batching(folder, batch_timeout_micros=400_000) as client:
        call = client.start({"ids": [2]})
        client.health()  # It follows the call on their connection.
        client.server.process.terminate()
        assert outputs_of(call.result())["y"].tolist() == [12]
        assert client.server.process.wait(60) == 0


def test_sigterm_goes_unready_and_then_gives_up_on_endless_steps(folder):
    flags = "--shutdown_delay_seconds=1", "--shutdown_timeout_seconds=0.05"
    with serving(f"--model_base_path={folder}/adder", *flags) as client:
        call = client.start({"turns": FOREVER}, signature="spin")
        assert client.health() == b"\x08\x01"
        client.server.process.terminate()
        wait_for(lambda: client.health() == b"\x08\x02")
        assert call.code().name in ("UNAVAILABLE", "CANCELLED") and client.server.process.wait(60) == 0
