"""`tf.layers`: names, shapes, collections and numbers, against TensorFlow 1.14."""

import numpy as np
import pytest

import tensormill
from recorded import error_of, evaluate, load_weights, numbers, recorded, variables

LAYERS = {
    "dense": ("dense", [2, 3], [2], {"activation": "relu"}),
    "dense of sequences": ("dense", [2, 2, 3], [2], {"use_bias": False}),
    "conv1d": ("conv1d", [1, 5, 2], [2, 2], {"dilation_rate": 2, "padding": "same"}),
    "causal conv1d": ("conv1d", [1, 5, 2], [1, 3], {"padding": "causal"}),
    "conv2d": ("conv2d", [1, 5, 4, 2], [2, (3, 2), 2, "SAME"], {}),
    "conv2d without bias": ("conv2d", [1, 3, 3, 2], [2, 2], {"use_bias": False}),
    "conv3d": ("conv3d", [1, 3, 3, 3, 1], [2, 2], {}),
    "conv2d_transpose": ("conv2d_transpose", [1, 2, 2, 2], [1, 3, 2], {}),
    "same conv2d_transpose": ("conv2d_transpose", [1, 2, 2, 2], [1, 3, (2, 1), "same"], {}),
    "conv3d_transpose": ("conv3d_transpose", [1, 1, 2, 2, 2], [1, 2], {}),
    "separable_conv1d": ("separable_conv1d", [1, 6, 2], [2, 2, 2], {"depth_multiplier": 2}),
    "separable_conv2d": ("separable_conv2d", [1, 4, 4, 2], [2, 2], {"dilation_rate": 2}),
    "flatten": ("flatten", [2, 2, 3], [], {"data_format": "channels_first"}),
    "dropout at rest": ("dropout", [2, 2], [0.9], {}),
    **{
        f"{kind}_pooling{rank}d": (f"{kind}_pooling{rank}d", [1, *[3] * rank, 2], [2, 2, "same"], {})
        for kind in ("max", "average")
        for rank in (1, 2, 3)
    },
    "strides beyond the window": ("max_pooling2d", [1, 4, 4, 1], [1, 2], {}),
}


@recorded(cases=LAYERS)
def test_layer(tf, case):
    function, shape, args, kwargs = case
    x = tf.placeholder(tf.float32, [None, *shape[1:]])
    y = getattr(tf.layers, function)(x, *args, **kwargs)
    return variables(tf), y.shape, evaluate(tf, y, {x: numbers(*shape)})


@pytest.mark.parametrize("case", [key for key in LAYERS if "conv" in key or "pool" in key])
def test_channels_first_is_the_transpose(case):
    function, shape, args, kwargs = LAYERS[case]
    x, layer = numbers(*shape), getattr(tensormill.layers, function)
    with tensormill.variable_scope("shared"):
        last = layer(x, *args, **kwargs)
    with tensormill.variable_scope("shared", reuse=True):
        first = layer(np.moveaxis(x, -1, 1), *args, **kwargs, data_format="channels_first")
    first, last = evaluate(tensormill, [first, last])
    np.testing.assert_allclose(np.moveaxis(first, 1, -1), last, atol=1e-6)


@recorded
def test_names(tf):
    x, images, layers = tf.ones([1, 2]), tf.ones([1, 2, 2, 1]), tf.layers
    outputs = [layers.dense(x, 1), layers.dense(x, 1, tf.nn.relu), layers.dense(x, 1, name="fc")]
    outputs += [layers.dense(x, 1, name="fc", reuse=True), layers.dense(x, 1, reuse=True)]
    outputs += [layers.conv2d(images, 1, 1, use_bias=False), layers.max_pooling2d(images, 1, 1), layers.flatten(x)]
    objects = [layers.Dense(1), layers.Dense(1, name="fc"), layers.Dense(1, _scope="fixed")]
    for reuse in False, True:
        with tf.variable_scope("net", reuse=reuse), tf.name_scope("ops"):
            outputs += [layers.dense(x, 1), layers.dense(x, 1), *(layer(x) for layer in objects)]
    taken = error_of(lambda: layers.dense(x, 1, name="fc"), "already exists")
    return variables(tf), [y.name for y in outputs], [[each.name, each.scope_name] for each in objects], taken


@recorded
def test_class_names(tf):
    layers, classes = tf.layers, []
    for rank in 1, 2, 3:
        kinds = f"Conv{rank}D", f"Conv{rank}DTranspose", f"SeparableConv{rank}D"
        kinds += f"MaxPooling{rank}D", f"AveragePooling{rank}D"
        classes += [getattr(layers, kind)(1, 1) for kind in kinds if hasattr(layers, kind)]
    return [layer.name for layer in (*classes, layers.Dropout(), layers.Flatten(), layers.BatchNormalization())]


@recorded
def test_regularizers(tf):
    x = tf.constant(numbers(4, 2))
    options = {"kernel_regularizer": tf.nn.l2_loss, "activity_regularizer": tf.nn.l2_loss, "kernel_constraint": tf.abs}
    layer = tf.layers.Dense(2, name="fc", **options)
    layer(layer(x))
    tf.layers.dense(x, 2, name="fc", reuse=True, kernel_regularizer=tf.nn.l2_loss)
    losses = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)
    return losses[0].name, evaluate(tf, losses), len(layer.losses), layer.kernel.constraint is tf.abs


@recorded
def test_subclasses(tf):
    class MyBlock(tf.layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.inner = [tf.layers.Dense(2), tf.layers.Dense(2)]
            self.input_spec = tf.layers.InputSpec(ndim=2)

        def build(self, shape):
            self.gain = self.add_variable("gain", [shape[-1]], initializer="ones")
            self.count = self.add_weight("count", [], tf.int32, trainable=False)

        def call(self, x, scope=None):
            self.add_update(self.count.assign_add(1))
            return self.inner[1](self.inner[0](x * self.gain)) * tf.get_variable("late", [], x.dtype)

    block = MyBlock()
    y = block.apply(tf.constant(numbers(1, 3), tf.float64), scope="given")
    block(tf.zeros([5, 3], tf.float64))
    held = [[v.name for v in each] for each in (block.trainable_variables, block.non_trainable_weights)]
    errors = [
        error_of(lambda: block(tf.ones([3])), "incompatible with the layer", "expected ndim=2, found ndim=1"),
        error_of(lambda: block.inner[0](tf.ones([1, 4], tf.float64)), "to have value 3"),
        error_of(lambda: tf.layers.dense(tf.placeholder(tf.float32, [1, None]), 2), "should be defined"),
        error_of(lambda: tf.layers.Conv2D(1, (1, 2, 3)), "must be a tuple of 2 integers"),
        error_of(lambda: tf.layers.Conv2D(1, 1, padding="full")),
    ]
    facts = block.dtype, block.count_params(), len(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
    shape = tf.layers.Conv2D(4, 3).compute_output_shape([None, 8, 8, 1])
    return variables(tf), held, errors, facts, shape, evaluate(tf, y)


BATCH_NORMS = {
    "matrix": ([4, 2], {}),
    "images": ([2, 2, 2, 2], {}),
    "unfused images": ([2, 2, 2, 2], {"fused": False, "center": False}),
    "middle axis": ([3, 2, 2], {"axis": 1, "scale": False}),
    "two axes": ([3, 2, 2], {"axis": [1, 2]}),
    "frozen": ([4, 2], {"trainable": False}),
}


@recorded(cases={f"{key}, {mode}": (*case, mode) for key, case in BATCH_NORMS.items() for mode in (True, False, "fed")})
def test_batch_normalization(tf, case):
    shape, options, mode = case
    fed = tf.placeholder_with_default(False, [])
    x = tf.constant(numbers(*shape))
    y = tf.layers.batch_normalization(x, momentum=0.5, training=fed if mode == "fed" else mode, **options)
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    [gradient] = tf.gradients(y * numbers(*shape, seed=1), x)
    with tf.Session() as session:
        load_weights(tf, session)
        steps = []
        for training in True, False:
            steps.append(session.run([y[0], gradient[0]], {fed: training}))
            session.run(updates, {fed: training})
        return variables(tf), len(updates), steps, session.run(tf.global_variables()[-2:])


RENORMS = {
    **{key: BATCH_NORMS[key] for key in BATCH_NORMS if key != "unfused images"},
    "no parameters": ([4, 2], {"center": False, "scale": False}),
    "clipped": ([4, 3], {"renorm_clipping": {"rmin": 0.9, "rmax": 1.1, "dmax": 0.2}}),
    "clipped above": ([4, 3], {"renorm_clipping": {"rmax": 1.1}}),
}


@recorded(cases={f"{key}, {mode}": (*case, mode) for key, case in RENORMS.items() for mode in (True, False, "fed")})
def test_batch_renormalization(tf, case):
    shape, options, mode = case
    fed, x = tf.placeholder(tf.bool, []), tf.placeholder(tf.float32, shape)
    training = fed if mode == "fed" else mode
    y = tf.layers.batch_normalization(x, momentum=0.5, renorm=True, renorm_momentum=0.6, training=training, **options)
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    with tf.control_dependencies(updates):
        gradients = tf.gradients(y * numbers(*shape, seed=9), [x, *tf.trainable_variables()])
    with tf.Session() as session:
        load_weights(tf, session)
        steps = [
            session.run([y[0], gradients[0][0], gradients[1:], updates], {x: size * numbers(*shape) + 1, fed: phase})
            for size, phase in [(1, True), (3, True), (2, False), (0.5, True)]
        ]
        return variables(tf), len(updates), [step[:-1] for step in steps], session.run(tf.global_variables())


@recorded
def test_renorm_clipping_may_be_tensors_but_has_only_three_keys(tf):
    limit, x = tf.placeholder(tf.float32, []), tf.placeholder(tf.float32, [4, 2])
    clipping = {"rmin": 1 / limit, "rmax": limit, "dmax": limit - 1}
    y = tf.layers.batch_normalization(x, renorm=True, renorm_clipping=clipping, renorm_momentum=0.1, training=True)
    with tf.Session() as session:
        load_weights(tf, session)
        fetches = y, tf.get_collection(tf.GraphKeys.UPDATE_OPS)
        steps = [session.run(fetches, {x: numbers(4, 2) * size**3, limit: size})[0] for size in (1, 2, 1)]
    return steps, error_of(lambda: tf.layers.BatchNormalization(renorm=True, renorm_clipping={"dmin": 1}), "dmin")


@recorded(atol=0.01)
def test_half_precision_with_float_weights(tf):
    def master_weights(getter, name, shape=None, dtype=None, **kwargs):
        variable = getter(name, shape, tf.float32, **kwargs)
        return variable if dtype == tf.float32 else tf.cast(variable, dtype)

    x = tf.constant(numbers(2, 2, 2, 1), tf.float16)
    with tf.variable_scope("net", custom_getter=master_weights):
        y = tf.layers.batch_normalization(tf.layers.conv2d(x, 2, 1), training=True)
        y = tf.layers.batch_normalization(tf.layers.dense(tf.layers.flatten(y), 2))
    return variables(tf), y.dtype, evaluate(tf, y)


@recorded
def test_layers_inside_control_flow(tf):
    def step(i, x):
        return i + 1, tf.layers.dense(x, 2, tf.tanh)

    x = tf.while_loop(lambda i, x: i < 3, step, [0, tf.constant(numbers(1, 2))])[1]
    y = tf.cond(x[0, 0] < 2, lambda: tf.layers.dense(x, 1), lambda: tf.layers.dense(x, 1))
    gradients = tf.gradients(y, tf.trainable_variables())
    return variables(tf), evaluate(tf, [y, gradients])


@recorded
def test_extents_that_only_a_step_knows(tf):
    x = tf.placeholder(tf.float32, [None, None, None, 2])
    grown = tf.layers.conv2d_transpose(x, 1, 3, 2, "same")
    outputs = [grown, tf.layers.flatten(x), tf.layers.dense(x, 1), tf.layers.conv2d(x, 1, 2, dilation_rate=2)]
    return [y.shape for y in outputs], evaluate(tf, outputs, {x: numbers(1, 3, 3, 2)})


def test_dropout_follows_a_fed_flag(session):
    training = tensormill.placeholder_with_default(False, [])
    y = tensormill.layers.dropout(tensormill.ones([4000]), 0.75, seed=1, training=training)
    assert set(session.run(y)) == {1}
    dropped = session.run(y, {training: True})
    assert set(dropped) == {0, 4} and 0.9 < dropped.mean() < 1.1


def test_weights_are_read_and_written_in_the_default_session(session):
    layer = tensormill.layers.Dense(1)
    y = layer(tensormill.ones([1, 2]))
    layer.set_weights([[[1], [2]], [3]])
    assert layer.output is y and session.run(y) == 6
    assert layer.get_weights()[1] == 3


@recorded
def test_modules(tf):
    class LeafNode(tf.Module):
        def __init__(self, name=None, **children):
            super().__init__(name)
            self.children = children
            with self.name_scope:
                self.w, self.b = tf.Variable(1.0, name="w"), tf.Variable(1.0, trainable=False, name="b")

        @tf.Module.with_name_scope
        def __call__(self):
            return self.w * 2

    root = LeafNode("root", second=LeafNode(), first=LeafNode())
    held = [[item.name for item in each] for each in (root.variables, root.trainable_variables, root.submodules)]
    return held, root().name, error_of(lambda: LeafNode("a b"), "not a valid module name")
