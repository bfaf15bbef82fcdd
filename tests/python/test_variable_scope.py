"""Variable scopes, `get_variable`, partitioned variables and templates, against TensorFlow 1.14."""

import numpy as np

from recorded import error_of, evaluate, numbers, recorded, variables


def where(tf):
    scope = tf.get_variable_scope()
    return [scope.name, scope.original_name_scope, str(scope.reuse), tf.constant(0).op.name]


@recorded
def test_scope_names(tf):
    seen = [where(tf)]
    for _ in range(2):
        with tf.name_scope("ops"), tf.variable_scope("a") as a:
            seen.append(where(tf))
            for _ in range(2):
                with tf.variable_scope(None, "b") as b:
                    seen.append(where(tf))
    for target in a, b, "", "c/d", tf.get_variable_scope(), tf.VariableScope(True, "made"):
        for auxiliary in True, False:
            with tf.variable_scope("x", reuse=tf.AUTO_REUSE), tf.variable_scope(target, auxiliary_name_scope=auxiliary):
                seen.append(where(tf))
                with tf.variable_scope(None, "b"):
                    seen.append(where(tf))
    for auxiliary in True, False:
        with tf.variable_scope(None, "a", auxiliary_name_scope=auxiliary):
            seen.append(where(tf))
    with tf.variable_op_scope([], None, "a"), tf.op_scope([], None, "op"):
        seen.append(where(tf))
    return seen


@recorded
def test_sharing(tf):
    with tf.variable_scope("a") as scope, tf.name_scope("ignored"):
        first = tf.get_variable("v", [2])
        tf.Variable(1, name="v")
        scope.reuse_variables()
        with tf.variable_scope("b", reuse=False) as inner:
            inherited = inner.reuse
        same = [tf.get_variable("v") is first]
    for name in "v", "w", "w":
        with tf.variable_scope("a", reuse=tf.AUTO_REUSE):
            same.append(tf.get_variable(name, [2]) is first)
    with tf.name_scope("taken"):
        tf.get_variable("taken", [], tf.int32)
    tf.get_variable("value", initializer=np.int64([1, 2]), trainable=False)
    tf.get_variable("made", initializer=lambda: tf.ones([3]))
    tf.get_variable("class", 4, initializer=tf.zeros_initializer)
    local = tf.get_local_variable("local", [1], trainable=True)
    return same, inherited, variables(tf), [local.name, local.trainable], [v.name for v in scope.trainable_variables()]


@recorded
def test_errors(tf):
    tf.get_variable("v", [2])

    def reusing(*args):
        with tf.variable_scope("", reuse=True):
            tf.get_variable(*args)

    return [
        error_of(lambda: tf.get_variable("v", [2]), "Variable v already exists, disallowed", "reuse=tf.AUTO_REUSE"),
        error_of(lambda: reusing("w"), "Variable w does not exist, or was not created with tf.get_variable()"),
        error_of(
            lambda: reusing("v", [3]), "Trying to share variable v, but specified shape (3,) and found shape (2,)"
        ),
        error_of(lambda: reusing("v", [2], tf.int32), "specified dtype int32 and found dtype float32_ref"),
        error_of(lambda: tf.get_variable("w", [None])),
        error_of(lambda: tf.get_variable("w")),
        error_of(lambda: tf.get_variable("w", [1], initializer=[1.0]), "If initializer is a constant"),
        error_of(lambda: tf.get_variable("w", None, tf.int32, tf.ones([1])), "don't match"),
        error_of(lambda: tf.get_variable("w", [1], tf.complex64), "An initializer for variable w"),
        error_of(lambda: tf.get_variable("w", [1], custom_getter=3), "not callable"),
        error_of(lambda: tf.variable_scope(None), "name_or_scope is required"),
        error_of(lambda: tf.variable_scope(3).__enter__(), "must be a string or VariableScope"),
        error_of(
            lambda: tf.variable_scope(None, "a", reuse=True).__enter__(), "cannot be used without a name_or_scope"
        ),
        error_of(lambda: tf.variable_scope("a b").__enter__(), "not a valid scope name"),
        where(tf),
    ]


@recorded
def test_defaults_are_inherited(tf):
    settings = {"initializer": tf.constant_initializer(2), "regularizer": tf.nn.l2_loss, "dtype": tf.float64}
    with tf.variable_scope("a", **settings), tf.variable_scope("b") as scope:
        v = tf.get_variable("v", [2], constraint=tf.abs)
        tf.get_variable("w", [2], regularizer=tf.no_regularizer)
        scope.set_initializer(tf.ones_initializer())
        scope.set_use_resource(True)
        resource = tf.get_variable("r", [1])
    losses = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run([v, losses]), [x.name for x in losses], v.constraint is tf.abs, v.dtype, resource.dtype


@recorded
def test_custom_getters_and_creators_nest(tf):
    calls = []

    def getter(label):
        def get(getter, name, *args, **kwargs):
            calls.append([label, name, sorted(kwargs), kwargs["trainable"], kwargs["dtype"]])
            return getter(f"{name}_{label}", *args, **kwargs)

        return get

    def creator(label):
        def create(next_creator, **kwargs):
            calls.append([label, kwargs["name"]])
            return next_creator(**{**kwargs, "trainable": False})

        return create

    with tf.variable_scope("a", custom_getter=getter("outer")), tf.variable_scope("b", custom_getter=getter("inner")):
        tf.get_variable("v", [1])
        with tf.variable_creator_scope(creator("first")), tf.variable_creator_scope(creator("second")):
            tf.get_variable("w", [1], custom_getter=getter("own"))
            tf.Variable(1.0)
    return calls, variables(tf)


@recorded
def test_variables_made_inside_control_flow(tf):
    def weight(name):
        return tf.get_variable(name, [], initializer=tf.random_uniform_initializer(3, 3))

    x = tf.cond(tf.constant(False), lambda: weight("a") * 1, lambda: weight("b") * tf.Variable(2.0))
    y = tf.while_loop(lambda y: y < 100, lambda y: y + 40 + weight("c"), [x])
    bad = error_of(lambda: tf.while_loop(lambda y: y < 1, lambda y: y + tf.Variable(y * 2), [x]))
    return evaluate(tf, y), variables(tf), bad


@recorded
def test_partitioned_variables(tf):
    with tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(3), regularizer=tf.nn.l2_loss):
        whole = tf.get_variable("v", [7, 2])
        given = tf.get_variable("given", initializer=numbers(4), shape=[4])
        tf.get_variable("scalar", [])
    with tf.variable_scope("s", reuse=True):
        same = tf.get_variable("v") is whole
    tf.create_partitioned_variables([2, 5], [1, 2], tf.zeros_initializer())
    specs = [part._save_slice_info.spec for part in whole], whole.name, whole.shape, len(whole)
    losses = [loss.name for loss in tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(whole.assign(tf.constant(numbers(7, 2))))
        session.run(whole.assign_add(tf.ones([7, 2])))
        return same, specs, losses, variables(tf), session.run([tf.identity(whole), given.as_tensor()])


@recorded
def test_partitioners(tf):
    partitioners = [
        tf.fixed_size_partitioner(4, axis=1),
        tf.variable_axis_size_partitioner(100),
        tf.variable_axis_size_partitioner(1, max_shards=5),
        tf.min_max_variable_partitioner(8, min_slice_size=200),
    ]
    shapes = [tf.TensorShape(shape) for shape in ([10, 3], [1, 50], [100, 7, 2])]
    return [each(shape=s, dtype=dtype) for each in partitioners for s in shapes for dtype in (tf.float32, tf.string)]


@recorded
def test_templates(tf):
    def scale(x, by):
        return x * tf.get_variable(by, [])

    first, second = tf.make_template("t", scale, by="w"), tf.make_template("t", scale, True, by="w")
    unique = tf.make_template("t", scale, unique_name_="u", by="w")
    with tf.variable_scope("outer"):
        names = [template(1.0).name for template in (first, second, unique)]
    names += [template(1.0).name for template in (first, second, unique)]
    careless = tf.make_template("careless", lambda: tf.Variable(1.0))
    careless()
    held = [v.name for v in first.variables + second.trainable_variables], first.variable_scope_name
    return names, held, error_of(careless, "Trainable variable created"), variables(tf)
