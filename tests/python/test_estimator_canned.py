"""The ready-made estimators and the heads, against TensorFlow 1.14."""

import shutil
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest

import tensormill
from estimator_models import FEATURES, columns, input_fn, wide_and_deep
from recorded import numbers, recorded

STORED = Path(__file__).parent / "recorded" / "models" / "wide_and_deep"

BINARY = np.int64([0, 1, 1, 0, 1, 0])
CLASSES = np.int64([0, 2, 1, 1, 2, 0])
NAMES = np.array([b"no", b"yes", b"maybe"], object)
AMOUNTS = np.abs(numbers(6, 2))


def with_known_weights(tf, estimator):
    """The same model, whose network starts from values that depend only on its variables' names."""

    def model_fn(features, labels, mode, config):
        spec = estimator.model_fn(features, labels, mode, config)
        starts = [
            (v, numbers(*v.shape.as_list(), seed=zlib.crc32(v.name.encode()))) for v in tf.trainable_variables("dnn")
        ]
        loads = [tf.assign(v, start) for v, start in starts]
        return spec._replace(scaffold=tf.train.Scaffold(init_fn=lambda _, session: session.run(loads)))

    return tf.estimator.Estimator(model_fn, estimator.model_dir)


def signatures(tf, estimator):
    wide, deep = columns(tf)
    spec = tf.feature_column.make_parse_example_spec(wide + deep)
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    with tf.Session(graph=tf.Graph()) as session:
        model = tf.saved_model.load(session, ["serve"], estimator.export_saved_model(estimator.model_dir, receiver))
    return {
        key: [each.method_name, list(each.inputs), {name: info.dtype for name, info in each.outputs.items()}]
        for key, each in model.signature_def.items()
    }


def headed(maker, *args, **kwargs):
    return lambda tf, d, wide, deep: tf.estimator.LinearEstimator(
        getattr(tf.contrib.estimator, maker)(*args, **kwargs), wide, d
    )


def two_heads(tf, folder, wide, deep):
    heads = tf.contrib.estimator
    both = heads.multi_head(
        [heads.multi_class_head(3, name="kind"), heads.regression_head(None, 2, name="size")], [1, 3]
    )
    return tf.estimator.DNNEstimator(both, [3], deep, folder)


MODELS = {
    "baseline classifier": (lambda tf, d, wide, deep: tf.estimator.BaselineClassifier(d, 3, "weight"), CLASSES),
    "baseline with a head": (
        lambda tf, d, wide, deep: tf.estimator.BaselineEstimator(tf.contrib.estimator.regression_head(), d),
        BINARY,
    ),
    "combined with a head": (
        lambda tf, d, wide, deep: tf.estimator.DNNLinearCombinedEstimator(
            tf.contrib.estimator.multi_class_head(3), d, wide[:2]
        ),
        CLASSES,
    ),
    "baseline regressor": (lambda tf, d, wide, deep: tf.estimator.BaselineRegressor(d, 2), AMOUNTS),
    "linear classifier": (
        lambda tf, d, wide, deep: tf.estimator.LinearClassifier(wide, d, 2, "weight", ["no", "yes"]),
        NAMES[BINARY],
    ),
    "linear regressor": (lambda tf, d, wide, deep: tf.estimator.LinearRegressor(wide, d, 2, "weight"), AMOUNTS),
    "dnn classifier": (
        lambda tf, d, wide, deep: tf.estimator.DNNClassifier([4, 3], deep, d, 3, None, list(NAMES), batch_norm=True),
        NAMES[CLASSES],
    ),
    "dnn regressor": (
        lambda tf, d, wide, deep: tf.estimator.DNNRegressor([3], deep, d, optimizer="Adam", activation_fn=tf.tanh),
        AMOUNTS[:, 0],
    ),
    "combined classifier": (lambda tf, d, wide, deep: wide_and_deep(tf, d), BINARY),
    "combined regressor in parts": (
        lambda tf, d, wide, deep: tf.estimator.DNNLinearCombinedRegressor(
            d,
            wide[1:],
            lambda: tf.train.FtrlOptimizer(0.1, l1_regularization_strength=0.5),
            deep,
            tf.train.MomentumOptimizer(0.01, 0.5),
            [2],
            input_layer_partitioner=tf.fixed_size_partitioner(2),
            label_dimension=2,
            loss_reduction=tf.losses.Reduction.MEAN,
        ),
        AMOUNTS,
    ),
    "binary head": (headed("binary_classification_head", "weight", [0.3], name="clicks"), BINARY),
    "multi-label head": (headed("multi_label_head", 2, "weight", [0.6]), np.int64(AMOUNTS > 0.3)),
    "poisson head": (headed("poisson_regression_head", label_dimension=2), np.round(AMOUNTS * 5)),
    "two heads": (two_heads, {"kind": CLASSES, "size": AMOUNTS}),
    "logistic head": (headed("logistic_regression_head"), AMOUNTS[:, :1]),
}


@recorded(cases=MODELS, rtol=1e-3, atol=1e-4)
def test_it_trains_evaluates_predicts_and_exports(tf, case):
    make, labels = case
    with tempfile.TemporaryDirectory() as folder:
        estimator = make(tf, folder, *columns(tf))
        with_known_weights(tf, estimator).train(input_fn(tf, labels), steps=2)
        names = estimator.get_variable_names()
        return (
            {name: np.sin(estimator.get_variable_value(name) + 1.0).sum() for name in names},
            estimator.evaluate(input_fn(tf, labels)),
            list(estimator.predict(input_fn(tf)))[2::3],
            signatures(tf, estimator),
        )


@recorded
def test_a_checkpoint_of_tensorflow_predicts_the_same_and_trains_on(tf):
    with tempfile.TemporaryDirectory() as folder:
        estimator = wide_and_deep(tf, shutil.copytree(str(STORED), folder + "/model"))
        before = [each["logits"] for each in estimator.predict(input_fn(tf))]
        return before, estimator.train(input_fn(tf, BINARY)).evaluate(input_fn(tf, BINARY))


@recorded
def test_parse_specs_add_the_label_and_the_weight(tf):
    age = [tf.feature_column.numeric_column("age")]
    specs = (
        tf.estimator.classifier_parse_example_spec(age, "y", tf.string, "none", "weight"),
        tf.estimator.regressor_parse_example_spec(age, "y", label_dimension=2),
    )
    return [{key: tuple(feature) for key, feature in spec.items()} for spec in specs]


def test_a_label_cannot_be_a_feature():
    with pytest.raises(ValueError, match="'age'"):
        tensormill.estimator.classifier_parse_example_spec(columns(tensormill)[0], "age")


@pytest.mark.parametrize(
    ("options", "labels", "error", "message"),
    [
        ({}, CLASSES, "InvalidArgumentError", "n_classes - 1, which is 1"),
        ({"n_classes": 3}, CLASSES - 1, "InvalidArgumentError", "n_classes - 1, which is 2"),
        ({"label_vocabulary": ["no", "yes"]}, NAMES[CLASSES], "InvalidArgumentError", "label_vocabulary.*maybe"),
        ({}, NAMES[BINARY], ValueError, "label_vocabulary"),
        ({"n_classes": 3}, np.eye(3, dtype=int)[CLASSES], ValueError, r"labels have shape \(\?, 3\)"),
        ({"n_classes": 3}, np.float32(CLASSES), ValueError, "should be integer"),
        ({}, None, ValueError, "must provide a labels"),
        ({"optimizer": "Adamant"}, BINARY, ValueError, "Adamant"),
        ({"weight_column": "mass"}, BINARY, ValueError, "mass"),
    ],
)
def test_bad_labels_and_settings_are_named(tmp_path, options, labels, error, message):
    estimator = tensormill.estimator.LinearClassifier(columns(tensormill)[0][:1], tmp_path, **options)
    with pytest.raises(getattr(tensormill.errors, error) if isinstance(error, str) else error, match=message):
        estimator.train(input_fn(tensormill, labels))


def test_dropout_applies_only_in_training(tmp_path):
    tf = tensormill
    estimator = tf.estimator.DNNRegressor([50], columns(tf)[1], tmp_path, dropout=0.5)
    for mode, is_steady in ("train", False), ("eval", True):
        with tf.Graph().as_default(), tf.Session() as session:
            tf.train.create_global_step()
            loss = estimator.model_fn(FEATURES, AMOUNTS[:, 0], mode, estimator.config).loss
            session.run([tf.global_variables_initializer(), tf.tables_initializer()])
            assert (session.run(loss) == session.run(loss)) == is_steady


@recorded
def test_heads_serve_a_model_function_of_ones_own(tf):
    heads, logits = tf.contrib.estimator, tf.Variable(numbers(2, 3))
    tags = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], ["a", "c", "b"], [2, 2])
    optimizer = heads.clip_gradients_by_norm(tf.train.GradientDescentOptimizer(1.0), 0.1)
    tf.train.create_global_step()
    train = heads.multi_class_head(3).create_estimator_spec(
        {}, "train", logits, [[0], [2]], optimizer, regularization_losses=[tf.nn.l2_loss(logits)]
    )
    tagging = heads.multi_label_head(3, label_vocabulary=["a", "b", "c"]).create_loss({}, "eval", logits, tags)
    absolute = heads.regression_head(label_dimension=3, loss_fn=lambda labels, logits: tf.abs(labels - logits))
    distance = absolute.create_loss({}, "eval", logits, numbers(2, 3, seed=1))
    with tf.train.MonitoredSession() as session:
        losses = session.run([train.loss, tagging.training_loss, distance.training_loss])
        session.run(train.train_op)
        return losses, session.run(logits)
