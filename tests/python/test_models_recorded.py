"""The files that TensorFlow 1.14 wrote, and what it does with MetaGraphs."""

from pathlib import Path

from recorded import error_of, recorded

MODELS = Path(__file__).parent / "recorded/models"


def collections(tf):
    graph = tf.get_default_graph()
    return {
        key: [
            (type(item).__name__.replace("Ref", ""), getattr(item, "name", item)) for item in graph.get_collection(key)
        ]
        for key in graph.get_all_collection_keys()
        if key not in ("cond_context", "while_context", "savers", "summary_op")
    }


@recorded(cases={"plain": None, "scoped": "copy"})
def test_training_goes_on(tf, scope):
    saver = tf.train.import_meta_graph(str(MODELS / "run/model.meta"), import_scope=scope)
    [loss], [train] = tf.get_collection("loss"), tf.get_collection("train_op")
    gradients = tf.gradients(loss, tf.trainable_variables())
    with tf.Session() as session:
        saver.restore(session, str(MODELS / "run/model"))
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        slopes = session.run(gradients)
        losses = [(session.run(train), session.run(loss))[1] for _ in range(3)]
        coordinator.request_stop()
        coordinator.join(threads)
        return collections(tf), slopes, losses, session.run(tf.global_variables())


@recorded
def test_a_saved_model_with_assets_and_partitions(tf):
    with tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], str(MODELS / "served")).signature_def["serving_default"]
        vectors = session.run(
            signature.outputs["vectors"].name, {signature.inputs["words"].name: ["blue", "green", "x"]}
        )
        return vectors, [each._save_slice_info.spec for each in tf.global_variables()]


@recorded
def test_collections_of_every_kind(tf):
    with tf.Graph().as_default():
        variable = tf.Variable(1.0, name="v")
        tf.metrics.mean(variable)
        items = {"tensor": tf.constant(1), "op": tf.no_op(), "variable": variable, "text": "é", "int": 3, "float": 0.5}
        for key, item in {**items, "other": object()}.items():
            tf.add_to_collection(key, item)
        meta_graph = tf.train.export_meta_graph()
    saver = tf.train.import_meta_graph(meta_graph)
    return collections(tf), saver is not None, tf.global_variables()[0] is tf.trainable_variables()[0]


@recorded
def test_a_scope_is_exported_with_unbound_inputs(tf):
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, name="x")
        with tf.name_scope("layer"):
            tf.add_to_collection("outputs", tf.multiply(x, tf.Variable(3.0, name="w"), name="y"))
        meta_graph = tf.train.export_meta_graph(export_scope="layer")
    unmapped = error_of(lambda: tf.train.import_meta_graph(meta_graph), "$unbound_inputs_x")
    tf.train.import_meta_graph(meta_graph, import_scope="again", input_map={"$unbound_inputs_x": tf.constant(2.0)})
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        nodes = [(node.name, list(node.input)) for node in meta_graph.graph_def.node]
        return nodes, unmapped, collections(tf), session.run(tf.get_collection("outputs"))


@recorded
def test_signature_helpers(tf):
    models = tf.saved_model
    text, scores = tf.placeholder(tf.string, [None], "text"), tf.placeholder(tf.float32, [None, 2], "scores")
    sparse = tf.SparseTensor(*(tf.placeholder(dtype, name="part") for dtype in (tf.int64, tf.float32, tf.int64)))
    signatures = [
        models.predict_signature_def({"x": sparse}, {"y": scores}),
        models.regression_signature_def(text, scores),
        models.classification_signature_def(text, text, scores),
        models.classification_signature_def(text, None, scores),
        models.build_signature_def({"x": models.build_tensor_info(text)}, None, models.PREDICT_METHOD_NAME),
        models.build_signature_def(*[{"inputs": models.build_tensor_info(scores)}] * 2, models.REGRESS_METHOD_NAME),
    ]
    mistakes = [
        lambda: models.predict_signature_def({}, {"y": scores}),
        lambda: models.regression_signature_def(scores, scores),
        lambda: models.classification_signature_def(text, None, None),
    ]
    described = [
        (
            each.method_name,
            *({key: str(info).split() for key, info in side.items()} for side in (each.inputs, each.outputs)),
        )
        for each in signatures
    ]
    found = models.get_tensor_from_tensor_info(signatures[0].inputs["x"]).values.name
    return described, [models.is_valid_signature(each) for each in signatures], list(map(error_of, mistakes)), found


@recorded
def test_graph_utilities(tf):
    x, w = tf.placeholder(tf.float32, [2], "x"), tf.Variable(1.0, name="w")
    tf.add(tf.identity(tf.identity(x, "a"), "b"), w, "y")
    tf.cast(tf.constant(1, name="one"), tf.float32, "cast")
    graph_def, util = tf.get_default_graph().as_graph_def(), tf.graph_util
    return (
        [node.name for node in util.extract_sub_graph(graph_def, ["y"]).node],
        error_of(lambda: util.extract_sub_graph(graph_def, ["z"]), "z is not in graph"),
        [(node.name, list(node.input)) for node in util.remove_training_nodes(graph_def, ["a"]).node],
        [(util.must_run_on_cpu(node), util.must_run_on_cpu(node, True)) for node in graph_def.node],
        util.tensor_shape_from_node_def_name(tf.get_default_graph(), "x"),
    )
