"""`tf.contrib.layers`, `tf.contrib.framework` and TF-Slim, against TensorFlow 1.14."""

import importlib
import zlib

import numpy as np

import tensormill
from recorded import error_of, evaluate, load_weights, numbers, recorded, variables

IMAGES = [1, 3, 3, 2]

LAYERS = {
    "fully_connected": ([2, 1, 3], [2], {}),
    "linear": ([2, 3], [2], {"biases_initializer": None}),
    "relu6": ([2, 3], [2], {}),
    "conv1d": ([1, 4, 2], [2, 2, 2], {}),
    "conv2d": (IMAGES, [2, [2, 1]], {"rate": 2}),
    "convolution": (IMAGES, [2, 2, 1, "VALID"], {"activation_fn": None}),
    "conv3d": ([1, 2, 2, 2, 1], [1, 2], {}),
    "conv2d_transpose": ([1, 2, 2, 2], [1, 3, 2], {}),
    "conv3d_transpose": ([1, 1, 2, 2, 1], [1, 2], {}),
    "conv2d_in_plane": (IMAGES, [2], {}),
    "separable_conv2d": (IMAGES, [3, 2, 2], {"stride": 2}),
    "separable_convolution2d": (IMAGES, [None, 2], {"depth_multiplier": 2, "stride": 2}),
    "bias_add": ([2, 3], [], {}),
    "layer_norm": ([2, 2, 3], [], {}),
    "instance_norm": (IMAGES, [], {}),
    "group_norm": ([1, 2, 2, 4], [2], {}),
    "max_pool2d": (IMAGES, [2], {"padding": "SAME"}),
    "avg_pool2d": (IMAGES, [[2, 2], 1], {}),
    "max_pool3d": ([1, 2, 2, 2, 1], [2], {}),
    "avg_pool3d": ([1, 2, 2, 2, 1], [2], {}),
    "flatten": ([2, 2, 2], [], {}),
    "dropout": ([2, 2], [0.1], {"is_training": False}),
}


def names(items):
    return [item.name for item in items]


@recorded(cases={key: (key, *case) for key, case in LAYERS.items()})
def test_layer(tf, case):
    function, shape, args, kwargs = case
    x, layer = tf.placeholder(tf.float32, [None, *shape[1:]]), getattr(tf.contrib.layers, function)
    y = [layer(x, *args, **kwargs, outputs_collections="out") for _ in range(2)][1]
    aliases = list(tf.contrib.slim.utils.convert_collection_to_dict("out"))
    return variables(tf), names(tf.model_variables()), aliases, y.shape, evaluate(tf, y, {x: numbers(*shape)})


@recorded
def test_small_layers(tf):
    layers, x = tf.contrib.layers, tf.constant(numbers(2, 1, 4))
    outputs = [layers.softmax(x), layers.unit_norm(x, 2), layers.maxout(x, 2), layers.one_hot_encoding([1, 0], 2)]
    outputs += [layers.embed_sequence([[2, 0]], 3, 2), layers.embed_sequence([1], scope="EmbedSequence", reuse=True)]
    return outputs[0].name, evaluate(tf, outputs)


BATCH_NORMS = {
    "images": ([2, 2, 1, 2], {"scale": True}),
    "matrix": ([4, 2], {"scale": True}),
    "unfused matrix": ([4, 2], {"scale": True, "fused": False}),
    "in place": ([2, 2, 1, 2], {"scale": True, "updates_collections": None}),
    "sequences in place": ([2, 2, 2], {"scale": True, "updates_collections": None}),
    "other collection": ([4, 2], {"updates_collections": "mine"}),
    "debiased": ([4, 2], {"zero_debias_moving_mean": True}),
}


@recorded(cases={f"{key}, {mode}": (*case, mode) for key, case in BATCH_NORMS.items() for mode in (True, "fed")})
def test_batch_norm(tf, case):
    shape, options, mode = case
    fed = tf.placeholder(tf.bool, [])
    y = tf.contrib.layers.batch_norm(numbers(*shape), 0.5, is_training=fed if mode == "fed" else mode, **options)
    updates = [tf.get_collection(key) for key in (tf.GraphKeys.UPDATE_OPS, "mine")]
    with tf.Session() as session:
        load_weights(tf, session)
        steps = [session.run([y[0], updates], {fed: training})[0] for training in (True, True, False)]
        return variables(tf), list(map(len, updates)), steps, session.run(tf.global_variables())


@recorded
def test_batch_renorm(tf):
    x = tf.placeholder(tf.float32, [4, 2])
    y = tf.contrib.layers.batch_norm(x, 0.5, renorm=True, renorm_clipping={"dmax": 0.1}, renorm_decay=0.6)
    with tf.Session() as session:
        load_weights(tf, session)
        fetches = y, tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        steps = [session.run(fetches, {x: numbers(4, 2) + shift})[0] for shift in range(3)]
        return variables(tf), steps, session.run(tf.global_variables())


@recorded
def test_arg_scopes_and_collections(tf):
    slim, x = tf.contrib.slim, tf.ones([1, 4, 4, 1])
    options = {"weights_regularizer": slim.l2_regularizer(0.5), "variables_collections": {"weights": ["kernels"]}}
    with slim.arg_scope([slim.conv2d, slim.fully_connected], normalizer_fn=slim.batch_norm, **options) as outer:
        with slim.arg_scope([slim.conv2d], padding="VALID"):
            x = slim.repeat(x, 2, slim.conv2d, 2, 2, scope="twice")
        x = slim.repeat(x, 1, slim.conv2d, 1, 1, normalizer_fn=None)
    with slim.arg_scope(outer), slim.arg_scope([slim.model_variable], device="/cpu:0"):
        x = slim.stack(slim.flatten(x), slim.fully_connected, [3, 2], variables_collections=["all"])
    slim.variable("plain", [1])
    slim.add_model_variable(slim.local_variable(1, name="local"))
    picks = [
        *map(tf.get_collection, ("kernels", "all", tf.GraphKeys.REGULARIZATION_LOSSES)),
        slim.get_model_variables("Stack|local"),
        slim.get_variables_by_name("biases"),
        slim.get_variables_by_suffix("mean", "twice"),
        slim.get_variables_to_restore(["twice", "plain"], ["twice/twice_1"]),
        slim.filter_variables(slim.get_trainable_variables(), ["beta"], ["Stack"]),
    ]
    facts = x.name, slim.get_unique_variable("Stack/fully_connected_1/weights").device
    sizes = slim.model_analyzer.analyze_vars(tf.trainable_variables(), print_info=True)
    undecorated = error_of(lambda: slim.arg_scope([len]).__enter__(), "not decorated")
    return (
        variables(tf),
        list(map(names, picks)),
        facts,
        sizes,
        undecorated,
        sorted(outer[slim.arg_scope_func_key(slim.conv2d)]),
    )


@recorded
def test_what_a_layer_calls_makes_model_variables(tf):
    def conditional(x):
        return x * tf.layers.dense(tf.ones([1, 1]), 2) + tf.get_variable("shift", [])

    with tf.variable_scope("net", partitioner=tf.fixed_size_partitioner(2)):
        y = tf.contrib.slim.fully_connected(numbers(1, 2), 2, normalizer_fn=conditional, variables_collections=["own"])
    return variables(tf), names(tf.model_variables()), names(tf.get_collection("own")), evaluate(tf, y)


@recorded
def test_regularizers(tf):
    layers, w = tf.contrib.layers, tf.constant(numbers(3))
    made = [layers.l1_regularizer(0.5), layers.l2_regularizer(0.5), layers.l1_l2_regularizer(0.1, 0.2)]
    losses = [each(w) for each in made] + [layers.apply_regularization(layers.sum_regularizer(made), [w, 2 * w])]
    refusals = [error_of(lambda scale=scale: layers.l2_regularizer(scale)) for scale in (1, -1.0)]
    return names(losses), evaluate(tf, losses), layers.l2_regularizer(0.0)(w), refusals


@recorded(cases={name: name for name in ("Adagrad", "Adam", "Ftrl", "Momentum", "RMSProp", "SGD")})
def test_optimize_loss(tf, optimizer):
    w, step = tf.Variable([1.0, -2.0], name="w"), tf.train.get_or_create_global_step()
    options = {"clip_gradients": 1.0, "gradient_multipliers": {w: 0.5}, "learning_rate_decay_fn": lambda r, _: r / 2}
    train = tf.contrib.layers.optimize_loss(tf.reduce_sum(w * w), step, 0.1, optimizer, **options)
    with tf.Session() as session:
        load_weights(tf, session)
        losses = [session.run(train) for _ in range(3)]
        return variables(tf), names(tf.get_collection(tf.GraphKeys.SUMMARIES)), losses, session.run([w, step])


@recorded
def test_create_train_op(tf):
    slim = tf.contrib.slim
    loss = tf.reduce_sum(slim.fully_connected(numbers(4, 2), 2, normalizer_fn=slim.batch_norm) * numbers(4, 2))
    optimizer = tf.train.GradientDescentOptimizer(0.1)
    multipliers = {"fully_connected/weights": 0.01}
    train = slim.learning.create_train_op(loss, optimizer, clip_gradient_norm=0.2, gradient_multipliers=multipliers)
    with tf.Session() as session:
        load_weights(tf, session)
        return [session.run(train) for _ in range(2)], session.run(tf.global_variables())


def nets(tf):
    return importlib.import_module(f"{tf.__name__}.contrib.slim.nets")


@recorded(cases={"v1": "resnet_v1", "v2": "resnet_v2"}, rtol=1e-3)
def test_small_resnet(tf, version):
    module = getattr(nets(tf), version)
    blocks = [getattr(module, f"{version}_block")(f"block{i}", 1, i, 2) for i in (1, 2)]
    with tf.contrib.slim.arg_scope(module.resnet_arg_scope()):
        y, named = getattr(module, version)(tf.constant(numbers(1, 17, 16, 1)), blocks, 3, False, output_stride=8)
    return len(variables(tf)), [[key, x.shape] for key, x in named.items()], evaluate(tf, [y, named["predictions"]])


@recorded(cases={name: name for name in ("resnet_v1.resnet_v1_50", "resnet_v2.resnet_v2_50", "vgg.vgg_16")})
def test_published_networks_have_their_checkpoints_names(tf, path):
    module, function = getattr(nets(tf), path.split(".")[0]), path.split(".")[1]
    with tf.contrib.slim.arg_scope(module.vgg_arg_scope() if "vgg" in path else module.resnet_arg_scope()):
        y, named = getattr(module, function)(tf.placeholder(tf.float32, [None, 224, 224, 3]), 10)
    losses = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)
    return y.name, y.shape, len(losses), [zlib.crc32(" ".join(each).encode()) for each in (variables(tf), named)]


def test_variables_load_from_a_checkpoint(session, tmp_path):
    slim = tensormill.contrib.slim
    kept = slim.global_variable([1.0, 2.0, 3.0], name="kept")
    session.run(kept.initializer)
    path = tensormill.train.Saver().save(session, str(tmp_path / "model"))
    new = slim.model_variable("new", [3])
    parts = slim.model_variable("parts", [3], partitioner=tensormill.fixed_size_partitioner(2))

    slim.assign_from_values_fn({"kept:0": [0, 0, 0]})(session)
    assert not session.run(kept).any()
    slim.assign_from_checkpoint_fn(path, [kept, new], ignore_missing_vars=True)(session)
    session.run(*slim.assign_from_checkpoint(path, {"kept": new}))
    session.run(*slim.assign_from_checkpoint(path, {"kept": list(parts)}))
    np.testing.assert_array_equal(session.run([kept, new, parts.as_tensor()]), [[1, 2, 3]] * 3)
    assert slim.assign_from_checkpoint_fn(path, [new], ignore_missing_vars=True) is None


def test_inner_paths():
    from tensormill.contrib.framework.python.ops import arg_scope
    from tensormill.contrib.layers.python.layers import batch_norm, initializers, utils
    from tensormill.contrib.slim.python.slim.nets import resnet_v1

    slim = tensormill.contrib.slim
    assert (arg_scope, batch_norm) == (slim.arg_scope, slim.batch_norm)
    assert initializers.xavier_initializer is slim.initializers.xavier_initializer
    assert utils.collect_named_outputs is slim.utils.collect_named_outputs
    assert resnet_v1.resnet_v1_50 is slim.nets.resnet_v1.resnet_v1_50
    assert slim.init_ops.zeros_initializer is tensormill.zeros_initializer
