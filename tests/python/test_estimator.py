"""Estimator, its configuration, its inputs and its exports."""

import functools
import json
import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import tensormill
from recorded import error_of, recorded

X = np.float32([1, 2, 3, 4, 5])


def line(tf):
    """A model function that fits `y = w x`."""

    def model_fn(features, labels, mode, params):
        y = tf.get_variable("w", initializer=params.get("start", 0.0)) * features["x"]
        if mode == tf.estimator.ModeKeys.PREDICT:
            return tf.estimator.EstimatorSpec(mode, {"y": y, "x": features["x"]})
        loss = tf.losses.mean_squared_error(labels, y)
        train = tf.train.GradientDescentOptimizer(0.01).minimize(loss, tf.train.get_global_step())
        metrics = {"error": tf.metrics.mean_absolute_error(labels, y)}
        return tf.estimator.EstimatorSpec(mode, {"y": y}, loss, train, metrics)

    return model_fn


def points(tf, epochs=1):
    return tf.estimator.inputs.numpy_input_fn({"x": X}, 2 * X, 2, epochs, shuffle=False)


def receiver(tf):
    return tf.estimator.export.build_raw_serving_input_receiver_fn({"x": tf.placeholder(tf.float32, [7], "x")})


def checkpoints(folder):
    return sorted(int(path.stem.rpartition("-")[2]) for path in Path(folder).glob("*.index"))


@pytest.fixture
def tf():
    return tensormill


@pytest.fixture
def trained(tf, tmp_path):
    return tf.estimator.Estimator(line(tf), tmp_path / "model").train(points(tf))


@recorded
def test_training_goes_on_from_the_last_checkpoint(tf):
    with tempfile.TemporaryDirectory() as folder:
        config = tf.estimator.RunConfig(folder, save_checkpoints_steps=2, keep_checkpoint_max=3)
        estimator = tf.estimator.Estimator(line(tf), config=config, params={"start": 1.0})
        results = [estimator.evaluate(points(tf))]
        for limit in {}, {"steps": 2}, {"max_steps": 8}, {"max_steps": 7}:
            estimator.train(points(tf, None if limit else 1), **limit)
            results.append(estimator.evaluate(points(tf), steps=2))
        batches = list(estimator.predict(points(tf), ["y"], yield_single_examples=False))
        return (
            results,
            checkpoints(folder),
            estimator.get_variable_names(),
            batches,
            next(estimator.predict(points(tf))),
        )


CLUSTER = {"chief": ["c:1"], "worker": ["w:1", "w:2"], "ps": ["p:1"]}
TASKS = {
    "alone": {},
    "chief": {"cluster": CLUSTER, "task": {"type": "chief", "index": 0}, "model_dir": "/shared"},
    "worker": {"cluster": CLUSTER, "task": {"type": "worker", "index": 1}},
    "ps": {"cluster": CLUSTER, "task": {"type": "ps", "index": 0}},
    "evaluator": {"cluster": CLUSTER, "task": {"type": "evaluator", "index": 0}},
    "master": {"cluster": {"master": ["m:1"], "ps": ["p:1"]}, "task": {"type": "master", "index": 0}},
    "only chief": {"cluster": {"chief": ["c:1"]}, "task": {"type": "chief", "index": 0}},
}


@recorded(cases=TASKS)
def test_tf_config_gives_the_task_its_place(tf, tf_config):
    with patch.dict(os.environ, TF_CONFIG=json.dumps(tf_config)):
        config = tf.estimator.RunConfig().replace(save_checkpoints_steps=5)
    names = """master evaluation_master is_chief task_type task_id num_ps_replicas num_worker_replicas
        global_id_in_cluster model_dir save_checkpoints_secs save_checkpoints_steps"""
    filters = sorted(config.session_config.device_filters) if config.session_config and config.task_type != "ps" else []
    return {name: getattr(config, name) for name in names.split()}, config.cluster_spec.as_dict(), filters


@pytest.mark.parametrize(
    ("tf_config", "message"),
    [
        ("{'task': 1}", "TF_CONFIG is not JSON"),
        ("[]", "must be an object"),
        (json.dumps({"cluster": CLUSTER}), '"type" and an "index"'),
        (json.dumps({"cluster": CLUSTER, "task": {"type": "worker", "index": 2}}), "no task 2"),
        (json.dumps({"cluster": {**CLUSTER, "master": ["m:1"]}, "task": {"type": "ps", "index": 0}}), 'one "chief"'),
        (json.dumps({"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 0}}), "no 'ps' job"),
    ],
)
def test_a_bad_tf_config_is_explained(tf, tmp_path, monkeypatch, tf_config, message):
    monkeypatch.setenv("TF_CONFIG", tf_config)
    with pytest.raises(ValueError, match=message):
        tf.estimator.Estimator(line(tf), tmp_path).train(points(tf))


@recorded
def test_misuse_raises_what_tensorflow_does(tf):
    api, one = tf.estimator, tf.constant(1.0)
    with tempfile.TemporaryDirectory() as folder:
        estimator = api.Estimator(line(tf), folder)
        actions = [
            lambda: api.Estimator(lambda labels: None),
            lambda: api.Estimator(lambda features, size: None),
            lambda: api.Estimator(lambda features: None, params={"a": 1}),
            lambda: api.Estimator(line(tf), "a", api.RunConfig("b")),
            lambda: api.Estimator(lambda features: None, folder).train(points(tf)),
            lambda: api.Estimator(lambda features, labels: None, folder).train(points(tf)),
            lambda: api.RunConfig(save_checkpoints_secs=1, save_checkpoints_steps=1),
            lambda: api.RunConfig().replace(master="a"),
            lambda: api.EstimatorSpec("train", loss=one),
            lambda: api.EstimatorSpec("eval", loss=tf.zeros([2])),
            lambda: api.EstimatorSpec("eval", loss=one, eval_metric_ops={"a": one}),
            lambda: api.EstimatorSpec("infer", {"a": 1.0}),
            lambda: api.EstimatorSpec("infer", one, export_outputs=dict.fromkeys("ab", api.export.PredictOutput(one))),
            lambda: api.export.ClassificationOutput(classes=one),
            lambda: api.inputs.numpy_input_fn(X),
            lambda: api.inputs.numpy_input_fn({"x": X}, X[1:], shuffle=False)(),
            lambda: api.EvalSpec(points(tf), exporters=[api.FinalExporter("a", receiver(tf))] * 2),
            lambda: estimator.train(points(tf), steps=1, max_steps=1),
            lambda: estimator.train(points(tf), steps=0),
            lambda: estimator.train(points(tf), hooks=[print]),
            lambda: estimator.train(lambda: (one, one, one)),
            lambda: estimator.get_variable_names(),
            lambda: estimator.export_saved_model(folder, receiver(tf)),
            lambda: next(estimator.predict(points(tf), ["z"])),
            lambda: api.Estimator(line(tf), folder, params={"start": np.nan}).train(points(tf)),
        ]
        return [error_of(action) for action in actions]


def test_an_input_function_keeps_the_arguments_that_are_bound(tf, trained):
    def input_fn(mode, params, config):
        assert (mode, config.model_dir) == ("infer", trained.model_dir)
        return tf.data.Dataset.from_tensors({"x": [params]})

    assert [each["x"] for each in trained.predict(functools.partial(input_fn, params=3.0))] == [3.0]


def test_predicting_leaves_the_default_graph_alone(tf, trained):
    graph, predictions = tf.get_default_graph(), trained.predict(points(tf))
    next(predictions)
    assert tf.get_default_graph() is graph
    predictions.close()


def test_hooks_are_called_in_their_modes(tf, tmp_path):
    calls = []

    def hook(name):
        return [tf.estimator.FeedFnHook(lambda: calls.append(name))]

    def model_fn(features, labels, mode):
        hooks = {f"{kind}_hooks": hook(kind) for kind in ("training", "training_chief", "evaluation", "prediction")}
        return line(tf)(features, labels, mode, {})._replace(**hooks)

    estimator = tf.estimator.Estimator(model_fn, tmp_path).train(points(tf), hook("train"), steps=1)
    estimator.evaluate(points(tf), 1, hook("evaluate"))
    next(estimator.predict(points(tf), hooks=hook("predict")))
    assert calls == ["training_chief", "train", "training", "evaluate", "evaluation", "predict", "prediction"]


def test_results_of_every_kind_reach_tensorboard(tf, trained):
    def metric_fn(labels, predictions):
        picture = tf.summary.image("picture", tf.zeros([1, 2, 2, 1]))
        return {"picture": (picture, tf.no_op()), "both": tf.metrics.mean_tensor([labels[0], predictions["y"][0]])}

    estimator = tf.estimator.add_metrics(trained, metric_fn)
    results = estimator.evaluate(points(tf), name="test")
    assert results["both"][0] == 6
    [file] = Path(estimator.eval_dir("test")).iterdir()
    tags = {value.tag for event in tf.train.summary_iterator(file) for value in event.summary.value}
    assert tags == {"loss", "error", "both", "picture/0", "checkpoint_path"}
    read = tf.contrib.estimator.read_eval_metrics(estimator.eval_dir("test"))
    assert read == {3: {"loss": results["loss"], "error": results["error"]}}


def test_a_folder_that_was_deleted_gets_new_events(tf, trained):
    trained.evaluate(points(tf))
    shutil.rmtree(trained.model_dir)
    trained.train(points(tf), steps=1).evaluate(points(tf))
    assert list(tf.contrib.estimator.read_eval_metrics(trained.eval_dir())) == [1]
    assert len(list(Path(trained.model_dir).glob("events.*"))) == 1


def test_a_metric_of_keras_counts_each_batch_once(tf, trained):
    def metric_fn(labels):
        metric = tf.keras.metrics.Mean()
        metric.update_state(labels[0])
        return {"first": metric}

    assert tf.estimator.add_metrics(trained, metric_fn).evaluate(points(tf))["first"] == 6


def test_the_older_run_config_reaches_the_session(tf, tmp_path):
    config = tf.contrib.learn.RunConfig(
        num_cores=1, gpu_memory_fraction=0.5, model_dir=tmp_path, save_checkpoints_steps=2
    )
    session_config = tf.estimator.Estimator(line(tf), config=config).train(points(tf)).config.session_config
    assert (
        session_config.intra_op_parallelism_threads,
        session_config.gpu_options.per_process_gpu_memory_fraction,
    ) == (1, 0.5)
    assert checkpoints(tmp_path) == [0, 2, 3]


@pytest.mark.parametrize("source", ["folder", "settings", "saved model"])
def test_a_warm_start_applies_until_there_is_a_checkpoint(tf, trained, tmp_path, source):
    start = {
        "folder": lambda: trained.model_dir,
        "settings": lambda: tf.estimator.WarmStartSettings(trained.latest_checkpoint(), "w"),
        "saved model": lambda: trained.export_savedmodel(tmp_path, receiver(tf)),
    }[source]()
    warm = tf.estimator.Estimator(line(tf), tmp_path / "warm", warm_start_from=start)
    before = trained.evaluate(points(tf))["loss"]
    assert warm.evaluate(points(tf))["loss"] == before
    exported = tf.contrib.predictor.from_saved_model(warm.export_saved_model(tmp_path, receiver(tf)))
    assert exported({"x": [1]})["y"] == trained.get_variable_value("w")
    warm.train(points(tf)).train(points(tf))
    assert warm.get_variable_value("w") == trained.train(points(tf)).train(points(tf)).get_variable_value("w")
    assert warm.get_variable_value("global_step") == 6


def test_arrays_come_once_an_epoch_in_batches_that_span_epochs(tf):
    def batches(seed):
        with tf.Graph().as_default():
            tf.set_random_seed(seed)
            words = np.array(["é", *"bcdefghij"])
            x, y = tf.estimator.inputs.numpy_input_fn(np.arange(10), {"word": words}, 4, 3, shuffle=True)()
            with tf.train.MonitoredSession() as session:
                while True:
                    rows, texts = session.run([x, y["word"]])
                    assert [text.decode() for text in texts] == list(words[rows])
                    yield list(rows)

    assert [len(batch) for batch in batches(1)] == [4] * 7 + [2]
    epochs = np.concatenate(list(batches(1))).reshape(3, 10)
    assert (np.sort(epochs) == np.arange(10)).all() and len(np.unique(epochs, axis=0)) == 3
    assert list(batches(1)) == list(batches(1)) != list(batches(2))


def test_a_data_frame_gives_a_feature_for_each_column(tf, session):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"x": [1.5, 2.5], "town": ["Köln", "Oslo"], "kind": pandas.Categorical(["a", "b"])})
    read = functools.partial(tf.estimator.inputs.pandas_input_fn, shuffle=False)
    features, labels = session.run(read(frame, frame.x > 2)())
    assert {key: list(values) for key, values in features.items()} == {
        "x": [1.5, 2.5],
        "town": ["Köln".encode(), b"Oslo"],
        "kind": [b"a", b"b"],
    }
    assert list(labels) == [False, True]
    with pytest.raises(ValueError, match="mismatched"):
        read(frame, frame.x[::-1])
    with pytest.raises(ValueError, match="'town' has no value at index 1"):
        read(frame.assign(town=["Köln", None]))


@recorded
def test_each_receiver_gets_the_signatures_that_can_take_it(tf):
    export = tf.estimator.export

    def model_fn(features, mode):
        y = tf.get_variable("w", initializer=2.0) * features
        outputs = {
            "serving_default": export.PredictOutput(y),
            "amount": export.RegressionOutput(y),
            "kind": export.ClassificationOutput(y, tf.as_string(y)),
        }
        step = tf.assign_add(tf.train.get_global_step(), 1)
        return tf.estimator.EstimatorSpec(mode, y, tf.reduce_sum(y), step, export_outputs=outputs)

    def receive():
        texts = tf.placeholder(tf.string, [None])
        x = tf.string_to_number(texts)
        return export.TensorServingInputReceiver(x, texts, {"raw": x})

    with tempfile.TemporaryDirectory() as folder:
        estimator = tf.estimator.Estimator(model_fn, folder).train(lambda: tf.zeros([1]), steps=1)
        path = estimator.export_saved_model(folder, receive, {"notes/this.py": __file__}, as_text=True)
        files = sorted(os.listdir(path)), os.listdir(path + b"/assets.extra/notes")
        with tf.Session() as session:
            keys = sorted(tf.saved_model.load(session, ["serve"], path).signature_def)
        load = tf.contrib.predictor.from_saved_model
        return (
            files,
            keys,
            load(path)({"input": ["1.5"]}),
            load(path, "raw:serving_default")({"input": [2.0]}),
            load(path, "kind")({"inputs": ["3"]}),
        )


def test_exports_are_numbered_in_order_and_a_failed_one_leaves_nothing(tf, trained, tmp_path):
    base = tmp_path / "exports"
    paths = [Path(os.fsdecode(trained.export_saved_model(base, receiver(tf)))) for _ in range(3)]
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        trained.export_saved_model(base, receiver(tf), {"extra": tmp_path / "absent"})
    assert sorted(base.iterdir()) == paths
    named = tf.contrib.predictor.from_saved_model(paths[0], input_names={"a": "x:0"}, output_names={"b": "mul:0"})
    direct = tf.contrib.predictor.from_estimator(trained, receiver(tf))
    assert named({"a": [1]})["b"] == direct({"x": [1]})["y"] == trained.get_variable_value("w")
    with pytest.raises(ValueError, match=r"unexpected keys in input_dict: \['x'"):
        named({"x": [1]})
    with pytest.raises(ValueError, match="no signature 'other'"):
        tf.contrib.predictor.from_saved_model(paths[0], "other")


def test_an_export_takes_its_vocabulary_along(tf, tmp_path):
    words = tmp_path / "words.txt"
    words.write_text("a\nb\n")
    column = tf.feature_column.categorical_column_with_vocabulary_file("word", str(words))
    estimator = tf.estimator.LinearRegressor([column], tmp_path).train(
        lambda: ({"word": ["a", "b"]}, [0.0, 9]), steps=9
    )
    estimator = tf.contrib.estimator.forward_features(estimator, "word")
    receive = tf.estimator.export.build_raw_serving_input_receiver_fn({"word": tf.placeholder(tf.string, [None])})
    path = estimator.export_saved_model(tmp_path, receive)
    words.unlink()
    answer = tf.contrib.predictor.from_saved_model(path, "predict")({"word": ["b", "a"]})
    assert list(answer["word"]) == [b"b", b"a"] and answer["predictions"][0] > answer["predictions"][1]


def run_with_exporters(tf, folder, max_steps, epochs=None, throttle_secs=0, hooks=lambda estimator: [], **best):
    """The results, and how many models each exporter has."""
    api = tf.estimator
    estimator = api.Estimator(line(tf), config=api.RunConfig(folder, save_checkpoints_steps=2))
    exporters = [
        api.LatestExporter("latest", receiver(tf), exports_to_keep=2),
        api.FinalExporter("final", receiver(tf)),
        api.BestExporter("best", receiver(tf), **best),
    ]
    results, exports = api.train_and_evaluate(
        estimator,
        api.TrainSpec(points(tf, epochs), max_steps, hooks(estimator)),
        api.EvalSpec(points(tf), None, exporters=exporters, throttle_secs=throttle_secs),
    )
    assert all(path is None or tf.saved_model.contains_saved_model(path) for path in exports)
    steps = list(tf.contrib.estimator.read_eval_metrics(estimator.eval_dir()))
    assert results["global_step"] == steps[-1]
    return steps, [len(os.listdir(folder / "export" / each.name)) for each in exporters]


def test_train_and_evaluate_follows_each_checkpoint(tf, tmp_path):
    assert run_with_exporters(tf, tmp_path, 5) == ([2, 4, 5], [2, 1, 3])


def test_the_last_checkpoint_is_not_throttled_and_is_final_whatever_ends_training(tf, tmp_path):
    assert run_with_exporters(tf, tmp_path / "a", None, epochs=3, throttle_secs=600) == ([2, 8], [2, 1, 2])
    assert run_with_exporters(tf, tmp_path / "b", None, epochs=1) == ([2, 3], [2, 1, 2])


def test_the_best_exporter_remembers_earlier_runs(tf, tmp_path):
    def is_worse(best_eval_result, current_eval_result):
        return current_eval_result["loss"] > best_eval_result["loss"]

    assert run_with_exporters(tf, tmp_path, 2, compare_fn=is_worse) == ([2], [1, 1, 1])
    assert run_with_exporters(tf, tmp_path, 4, compare_fn=is_worse) == ([2, 4], [2, 2, 1])


@pytest.mark.parametrize(
    ("name", "limit", "last"),
    [("lower", 4.0, 4), ("higher", 0.0, 2), ("no_increase", 4, 6), ("no_decrease", 2, 8)],
)
def test_early_stopping_reads_the_evaluations(tf, tmp_path, name, limit, last):
    make = getattr(tf.estimator.experimental, f"stop_if_{name}_hook")

    def hooks(estimator):
        return [make(estimator, "error", limit, run_every_secs=None, run_every_steps=1)]

    assert run_with_exporters(tf, tmp_path, 8, hooks=hooks)[0][-1] == last


def test_early_stopping_names_a_metric_that_is_not_there(tf, trained):
    trained.evaluate(points(tf))
    with pytest.raises(ValueError, match=r"'errors', only \['error', 'loss'"):
        trained.train(points(tf), [tf.contrib.estimator.stop_if_lower_hook(trained, "errors", 0)])


@recorded
def test_a_tpu_estimator_runs_without_a_tpu(tf):
    tpu, sizes, host_calls = tf.contrib.tpu, [], []

    def input_fn(params):
        return tf.data.Dataset.from_tensor_slices(({"x": X}, 2 * X)).batch(params["batch_size"])

    def model_fn(features, labels, mode, params):
        sizes.append((mode, params.get("batch_size"), params["use_tpu"]))
        spec = line(tf)(features, labels, mode, params)
        return tpu.TPUEstimatorSpec(
            mode,
            spec.predictions,
            spec.loss,
            spec.train_op,
            (lambda y: {"mean": tf.metrics.mean(y)}, {"y": spec.predictions["y"]}) if mode == "eval" else None,
            scaffold_fn=lambda: tf.train.Scaffold(init_op=tf.global_variables_initializer()),
            host_call=(lambda x: tf.py_func(lambda x: host_calls.append(len(x)), [x], []), [features["x"]])
            if mode == "train"
            else None,
        )

    with tempfile.TemporaryDirectory() as folder:
        settings = tpu.TPUConfig(1000, 8, per_host_input_for_training=tpu.InputPipelineConfig.PER_HOST_V2)
        config = tpu.RunConfig(cluster=None, master=None, model_dir=folder, tpu_config=settings)
        estimator = tpu.TPUEstimator(model_fn, None, config, {"start": 1.0}, False, 2, 3, 4, export_to_tpu=False)
        results = estimator.train(input_fn).evaluate(input_fn), list(estimator.predict(input_fn))
        return results, sizes, host_calls


def test_asking_for_a_tpu_is_an_error(tf):
    for request in (
        lambda: tf.estimator.tpu.TPUEstimator(line(tf), config=tf.estimator.tpu.RunConfig()),
        lambda: tf.estimator.tpu.RunConfig(cluster=object()),
        lambda: tf.contrib.cluster_resolver.TPUClusterResolver("name", zone="a", project="b"),
        lambda: tf.distribute.cluster_resolver.TPUClusterResolver("name"),
        tf.tpu.experimental.initialize_tpu_system,
    ):
        with pytest.raises(NotImplementedError, match="use_tpu=False"):
            request()


def test_without_a_tpu_there_is_one_shard(tf, session):
    with tf.tpu.bfloat16_scope():
        w = tf.get_variable("w", [], tf.bfloat16, tf.ones_initializer())
    loss = tf.tpu.cross_replica_sum(tf.cast(w, tf.float32))
    train = tf.tpu.CrossShardOptimizer(tf.train.GradientDescentOptimizer(2.0**-12)).minimize(loss)
    session.run(tf.global_variables_initializer())
    session.run(train)
    assert session.run([tf.trainable_variables(), loss, tf.compiler.tf2xla.python.xla.replica_id()]) == [
        [1 - 2.0**-12],
        1,
        0,
    ]
    assert tf.python.tpu.tpu_function.get_tpu_context().number_of_shards is None
