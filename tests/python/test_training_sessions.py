"""Savers, warm starts, supervisors, monitored sessions and hooks, against what TensorFlow 1.14 does."""

import contextlib
import glob
import json
import logging
import os
import tempfile
import threading

import numpy as np

from recorded import error_of, evaluate, numbers, recorded, variables


def in_folder(test):
    """Gives the test a temporary directory as its last argument."""

    def run(tf, *case):
        with tempfile.TemporaryDirectory() as folder:
            return test(tf, *case, folder)

    run.__name__ = test.__name__
    return run


@contextlib.contextmanager
def logged(tf):
    lines, handler, level = [], logging.Handler(), tf.get_logger().level
    handler.emit = lambda record: lines.append(record.getMessage())
    tf.get_logger().addHandler(handler)
    tf.logging.set_verbosity(tf.logging.INFO)
    yield lines
    tf.logging.set_verbosity(level)
    tf.get_logger().removeHandler(handler)


def contents(tf, prefix):
    return {name: tf.train.load_variable(prefix, name) for name, _ in tf.train.list_variables(prefix)}


def checkpoints(folder):
    return sorted(os.path.basename(path)[:-6] for path in glob.glob(f"{folder}/*.index"))


def events(tf, folder):
    """The step and the tags or status of each summary and session log."""
    found = [event for path in sorted(glob.glob(f"{folder}/events*")) for event in tf.train.summary_iterator(path)]
    return [
        [event.step, [value.tag for value in event.summary.value] or event.session_log.status]
        for event in found
        if event.WhichOneof("what") in ("summary", "session_log")
    ]


def saved(tf, folder, **values):
    with tf.Graph().as_default(), tf.Session() as session:
        saver = tf.train.Saver({name.replace("__", "/"): tf.Variable(value) for name, value in values.items()})
        session.run(tf.global_variables_initializer())
        return saver.save(session, f"{folder}/old")


def counter(tf):
    step = tf.train.get_or_create_global_step()
    tf.summary.scalar("one", 1.0)
    return step, tf.assign_add(step, 1)


@recorded
@in_folder
def test_partitions_can_change_between_runs(tf, folder):
    def model(shards, axis):
        partitioner = tf.fixed_size_partitioner(shards, axis)
        table = tf.get_variable("table", [5, 3], initializer=tf.constant(numbers(5, 3)), partitioner=partitioner)
        return table, tf.train.AdagradOptimizer(0.5).minimize(tf.reduce_sum(tf.square(table)))

    _, train = model(2, 0)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train)
        prefix = tf.train.Saver(sharded=True).save(session, f"{folder}/model")
    with tf.Graph().as_default(), tf.Session() as session:
        table, _ = model(3, 1)
        tf.train.Saver({"table/Adagrad": table}).restore(session, prefix)
        return contents(tf, prefix), session.run(list(table))


@recorded
@in_folder
def test_a_saver_from_its_definition(tf, folder):
    v = tf.Variable(1.0, name="v")
    saver = tf.train.Saver(saver_def=tf.train.Saver(max_to_keep=1).as_saver_def(), var_list=[v])
    with tf.Session() as session:
        for step in 1, 2:
            v.load(step)
            prefix = saver.save(session, f"{folder}/model", step)
        v.load(9)
        saver.restore(session, prefix)
        return v.eval(), checkpoints(folder)


def test_a_saveable_object(session, tmp_path):
    import tensormill as tf
    from tensormill.training.saveables import SaveableObject, SaveSpec

    class Halved(SaveableObject):
        def restore(self, restored_tensors, restored_shapes):
            return self.op.assign(restored_tensors[0] * 2)

    v = tf.Variable(6.0, collections=[])
    tf.add_to_collection(tf.GraphKeys.SAVEABLE_OBJECTS, Halved(v, [SaveSpec(v / 2, "", "half")], "halved"))
    saver = tf.train.Saver()
    v.initializer.run()
    prefix = saver.save(session, tmp_path / "model")
    v.load(0)
    saver.restore(session, prefix)
    assert (contents(tf, prefix), v.eval()) == ({"half": 3}, 6)


@recorded
@in_folder
def test_swapping_saver(tf, folder):
    v = tf.Variable(4.0, name="v")
    optimizer = tf.contrib.opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(1.0), 0.5)
    early = error_of(optimizer.swapping_saver)
    train = optimizer.minimize(v * 2)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train)
        prefix = optimizer.swapping_saver().save(session, f"{folder}/model")
    return early, contents(tf, prefix), error_of(lambda: optimizer.swapping_saver([v]))


@recorded
@in_folder
def test_init_from_checkpoint(tf, folder):
    saved(tf, folder, old__a=[1.0, 2.0], old__p=numbers(4, 2), b=3.0, c=4.0)
    with tf.variable_scope("new"):
        tf.get_variable("a", [2])
        tf.get_variable("p", [4, 2], partitioner=tf.fixed_size_partitioner(2))
        tf.Variable(7.0, name="not_shared")
    with tf.variable_scope("top"):
        tf.get_variable("c", [])
    tf.get_variable("by_name", [])
    direct = tf.Variable(0.0)
    tf.train.init_from_checkpoint(folder, {"old/": "new/", "b": "by_name", "c": direct, "/": "top/"})
    faults = [{"absent": direct}, {"old/a": direct}, {"b": "new/"}, {"/": "new/"}]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        values = session.run(tf.global_variables())
    return values, [error_of(lambda fault=fault: tf.train.init_from_checkpoint(folder, fault)) for fault in faults]


@recorded(cases={"all": ".*", "some": "[ew]", "listed": ["e", "w", "frozen"], "vocabularies": None})
@in_folder
def test_warm_start(tf, chosen, folder):
    saved(tf, folder, e=numbers(3, 2), old_w=2.0, b=3.0, frozen=4.0)
    for name, words in ("old", "a\nb\nc\n"), ("new", "c\nx\na\n"):
        with open(f"{folder}/{name}.txt", "w") as file:
            file.write(words)
    with tf.variable_scope("", initializer=tf.zeros_initializer()):
        tf.get_variable("e", [4, 2], partitioner=tf.fixed_size_partitioner(2))
        tf.get_variable("w", []), tf.get_variable("b", []), tf.get_variable("frozen", [], trainable=False)
    info = tf.train.VocabInfo(f"{folder}/new.txt", 3, 1, f"{folder}/old.txt", -1, tf.ones_initializer())
    tf.train.warm_start(folder, chosen, {"e": info}, chosen and {"w": "old_w"})
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(tf.global_variables()), error_of(lambda: tf.train.warm_start(folder, "b", {}, {"z": "b"}))


@recorded
@in_folder
def test_write_graph_and_checkpoints_iterator(tf, folder):
    tf.constant(1, name="one")
    with open(tf.train.write_graph(tf.get_default_graph(), f"{folder}/made", "g.pbtxt")) as file:
        text = file.read()
    with open(tf.io.write_graph(tf.get_default_graph().as_graph_def(), folder, "g.pb", False), "rb") as file:
        graph_def = tf.GraphDef.FromString(file.read())
    verdicts = iter([False, True])
    found = tf.train.checkpoints_iterator(
        folder, timeout=0, timeout_fn=lambda: saved(tf, folder, v=1.0) and next(verdicts)
    )
    return 'name: "one"' in text, graph_def.node[0].name, [os.path.basename(prefix) for prefix in found]


@recorded
@in_folder
def test_object_checkpoints(tf, folder):
    class Scale(tf.layers.Layer):
        def build(self, input_shape):
            self.factors = self.add_weight("kernel", [2])

        def call(self, inputs):
            return inputs * self.factors

    def model():
        layer, v = Scale(), tf.Variable(2.0)
        root = tf.train.Checkpoint(net=tf.train.Checkpoint(layer=layer), optimizer=tf.train.AdamOptimizer(0.1))
        root.more = {"a/b.c": [v]}
        return root, root.optimizer.minimize(layer(tf.ones([1, 2])) * v)

    root, train = model()
    manager = tf.train.CheckpointManager(root, folder, max_to_keep=2)
    with tf.Session() as session:
        root.restore(manager.latest_checkpoint).initialize_or_restore()
        session.run(train)
        paths = [os.path.basename(manager.save(number)) for number in (None, None, 7)]
        before = session.run(tf.global_variables())
    with tf.Graph().as_default(), tf.Session() as session, tf.name_scope("renamed"):
        root, _ = model()
        manager = tf.train.CheckpointManager(root, folder, max_to_keep=2)
        root.restore(manager.latest_checkpoint).assert_consumed().run_restore_ops()
        same = [np.array_equal(x, session.run(tf.global_variables())[i]) for i, x in enumerate(before[:-1])]
        paths += [os.path.basename(manager.save()), os.path.basename(root.save(f"{folder}/plain"))]
        partial_root = tf.train.Checkpoint(net=root.net)
        part = partial_root.restore(manager.latest_checkpoint).expect_partial()
        checks = [part.assert_nontrivial_match, part.assert_existing_objects_matched, part.assert_consumed]
        keys = [name for name, _ in tf.train.list_variables(folder) if not name.endswith("JSON")]
        return paths, same, keys, checkpoints(folder), [error_of(check) for check in checks]


@recorded
@in_folder
def test_session_manager(tf, folder):
    v, local = tf.Variable(1.0, name="v"), tf.Variable(5.0, collections=[tf.GraphKeys.LOCAL_VARIABLES])
    saver = tf.train.Saver()
    manager = tf.train.SessionManager(local.initializer, tf.report_uninitialized_variables(), recovery_wait_secs=1)
    outcomes = [
        error_of(lambda: manager.prepare_session(""), "not initialized: v"),
        error_of(lambda: manager.wait_for_session("", max_wait_secs=0)),
        manager.recover_session("", saver, folder)[1],
        manager.prepare_session("", v.initializer, saver, folder, init_fn=lambda s: v.load(2, s)).run([v, local]),
    ]
    saved(tf, folder, v=3.0)
    restored = manager.prepare_session("", v.initializer, saver, folder, init_fn=lambda s: v.load(2, s))
    return outcomes, restored.run([v, local]), manager.recover_session("", saver, folder)[1]


@recorded
@in_folder
def test_monitored_training_session_resumes(tf, folder):
    runs = []
    for limit in {"num_steps": 5}, {"last_step": 7}:
        with tf.Graph().as_default() as graph:
            _, train = counter(tf)
            options = {"save_checkpoint_steps": 3, "save_summaries_steps": 2, "log_step_count_steps": None}
            hooks = [tf.train.StopAtStepHook(**limit), tf.train.GlobalStepWaiterHook(0)]
            with tf.train.MonitoredTrainingSession(checkpoint_dir=folder, hooks=hooks, **options) as session:
                runs.append([graph.finalized])
                while not session.should_stop():
                    runs[-1].append(session.run(train))
                runs.append(error_of(lambda session=session, train=train: session.run(train)))
            runs.append([graph.finalized, session.should_stop()])
    steps = [step for step, what in events(tf, folder) if what == ["one"]]
    return runs, checkpoints(folder), steps[0], os.path.exists(f"{folder}/graph.pbtxt")


@recorded
def test_the_calls_that_a_hook_gets(tf):
    calls, x = [], tf.placeholder(tf.float32)
    double = x * 2

    class Hook(tf.train.SessionRunHook):
        def begin(self):
            calls.append("begin")

        def after_create_session(self, session, coord):
            calls.append(["created", isinstance(session, tf.Session), coord.should_stop()])

        def before_run(self, run_context):
            calls.append(isinstance(run_context, tf.train.SessionRunContext))
            return tf.train.SessionRunArgs({"double": double})

        def after_run(self, run_context, run_values):
            calls.append([run_values.results, isinstance(run_values, tf.train.SessionRunValues)])
            if len(calls) == 4:
                raise tf.errors.AbortedError(None, None, "preempted")

        def end(self, session):
            calls.append("end")

    final = tf.train.FinalOpsHook(double, {x: 10})
    hooks = [Hook(), tf.train.FeedFnHook(lambda: {x: 3}), final]
    scaffold = tf.train.Scaffold(init_fn=lambda scaffold, session: None)
    creator = tf.train.ChiefSessionCreator(tf.train.Scaffold(copy_from_scaffold=scaffold))
    with tf.train.MonitoredSession(creator, hooks) as session:
        calls.append(session.run([x]))
        calls.append(error_of(lambda: session.run(x, {x: 1})))
        calls.append(session.run_step_fn(lambda step_context: step_context.session.run(double, {x: 4})))
        calls.append(type(session._sess._sess._sess._sess).__name__)
        session.run_step_fn(lambda step_context: step_context.request_stop())
        calls.append("unreachable")
    return calls, final.final_ops_values, isinstance(creator, tf.train.SessionCreator)


@recorded
def test_a_monitored_session_ends_with_its_input(tf):
    item = tf.train.range_input_producer(3, num_epochs=1, shuffle=False).dequeue()
    seen = []
    with tf.train.SingularMonitoredSession() as session:
        seen.append(session.raw_session().run(item))
        while True:
            seen.append(session.run(item))
    return seen


@recorded
def test_a_worker_needs_a_chief(tf):
    tf.Variable(1.0)
    return error_of(tf.train.WorkerSessionCreator(max_wait_secs=0).create_session)


@recorded
@in_folder
def test_logging_profiling_and_listening(tf, folder):
    _, train = counter(tf)
    heard = []

    class Listener(tf.train.CheckpointSaverListener):
        def after_save(self, session, global_step_value):
            heard.append(global_step_value)
            return global_step_value >= 6

        def end(self, session, global_step_value):
            heard.append("end")

    hooks = [
        tf.train.LoggingTensorHook({"pi": tf.constant(3.5), "count": train}, every_n_iter=4),
        tf.train.LoggingTensorHook(["global_step"], at_end=True, formatter=lambda values: f"at = {[*values]}"),
        tf.train.StepCounterHook(2, output_dir=folder),
        tf.train.SummarySaverHook(100, output_dir=folder, summary_op=[tf.summary.merge_all()]),
        tf.train.ProfilerHook(4, output_dir=folder),
        tf.train.CheckpointSaverHook(folder, save_steps=6, listeners=[Listener()]),
    ]
    with logged(tf) as lines, tf.train.SingularMonitoredSession(hooks) as session:
        for _ in range(7):
            if not session.should_stop():
                session.run(train)
    traces = []
    for path in glob.glob(f"{folder}/timeline-*.json"):
        with open(path) as file:
            traces.append(bool(json.load(file)["traceEvents"]))
    tags = sorted({what[0] for _, what in events(tf, folder) if isinstance(what, list)})
    return [line.split(" (")[0] for line in lines if " = " in line], heard, traces, tags


@recorded
def test_nan_hook_and_timer(tf):
    loss = tf.constant(np.nan)
    with tf.train.MonitoredSession(hooks=[tf.train.NanTensorHook(loss, False)]) as session:
        session.run([])
        stopped = session.should_stop()
    with tf.train.MonitoredSession(hooks=[tf.train.NanTensorHook(loss)]) as session:
        failure = error_of(lambda: session.run([])) == [tf.train.NanLossDuringTrainingError.__name__]
    timer = tf.train.SecondOrStepTimer(every_steps=3)
    first = timer.should_trigger_for_step(1), timer.update_last_triggered_step(1)
    later = [timer.should_trigger_for_step(step) for step in (1, 3, 4)], timer.update_last_triggered_step(5)[1]
    return stopped, failure, first, later, error_of(tf.train.SecondOrStepTimer), error_of(tf.train.StopAtStepHook)


@recorded
@in_folder
def test_supervisor(tf, folder):
    runs = []
    for _ in range(2):
        with tf.Graph().as_default():
            step, train = counter(tf)
            supervisor = tf.train.Supervisor(logdir=folder, save_model_secs=0, save_summaries_secs=0)

            def train_step(session, supervisor=supervisor, train=train, step=step):
                runs.append(session.run(train))
                if runs[-1] % 2 == 0:
                    supervisor.summary_computed(session, session.run(supervisor.summary_op))
                    supervisor.saver.save(session, supervisor.save_path, step)
                    supervisor.request_stop()

            tf.train.basic_train_loop(supervisor, train_step)
    return runs, checkpoints(folder), sorted(step for step, what in events(tf, folder) if what == ["one"])[-1]


@recorded
def test_a_supervisor_raises_what_its_threads_do(tf):
    supervisor = tf.train.Supervisor()

    def run():
        with supervisor.managed_session():
            supervisor.loop(1, lambda: 1 / 0)
            supervisor.wait_for_stop()

    return error_of(run), supervisor.global_step, error_of(lambda: tf.constant(1))


def test_a_supervisors_threads_save(tmp_path):
    import tensormill as tf

    counter(tf)
    supervisor = tf.train.Supervisor(logdir=tmp_path)
    written, add_event = threading.Semaphore(0), supervisor.summary_writer.add_event
    supervisor.summary_writer.add_event = lambda event: (add_event(event), written.release())
    with supervisor.managed_session():
        for _ in ("graph", "start", "summary", "speed", "checkpoint"):
            assert written.acquire(timeout=60)
    assert checkpoints(tmp_path) == ["model.ckpt-0"]
    assert {str(what) for _, what in events(tf, tmp_path)} == {"1", "2", "3", "['one']", "['global_step/sec']"}


@recorded
def test_the_global_step_in_a_scope(tf):
    with tf.variable_scope("outer"), tf.name_scope("inner"):
        step = tf.train.create_global_step()
    return variables(tf), evaluate(tf, step)


def test_object_checkpoints_pass_between_engines(tensorflow, tmp_path):
    import tensormill

    def model(tf):
        v = tf.Variable([1.0, 2.0], use_resource=True)
        root = tf.train.Checkpoint(optimizer=tf.train.AdamOptimizer(0.1), weights=[v])
        return root, root.optimizer.minimize(v * v), [v, *root.optimizer.variables()]

    prefix, states = None, []
    for tf in tensormill, tensorflow, tensormill:
        with tf.Graph().as_default(), tf.Session() as session:
            root, train, state = model(tf)
            status = root.restore(prefix)
            status.initialize_or_restore()
            if prefix:
                status.assert_consumed()
                np.testing.assert_equal(session.run(state), states[-1])
            session.run(train)
            states.append(session.run(state))
            prefix = root.save(str(tmp_path / "model"))
    assert prefix.endswith("model-3")


def test_an_object_checkpoint_that_does_not_fit_changes_nothing(session, tmp_path):
    import tensormill as tf

    fits, misfit = tf.Variable(1.0, name="a"), tf.Variable([1.0], name="b")
    session.run(tf.global_variables_initializer())
    status = tf.train.Checkpoint(x=fits, y=misfit).restore(saved(tf, tmp_path, a=5.0, b=[1.0, 2.0]))
    assert (error_of(status.run_restore_ops, "does not fit"), fits.eval()) == (["ValueError", "does not fit"], 1)
    tf.train.Checkpoint(x=fits).restore(tmp_path / "old").assert_consumed().run_restore_ops()
    assert fits.eval() == 5


@recorded
@in_folder
def test_keeping_the_list_of_checkpoints_by_hand(tf, folder):
    prefix, absent = saved(tf, folder, v=1.0), f"{folder}/absent"
    state = tf.train.generate_checkpoint_state_proto(".", "b", ["a"])
    tf.train.update_checkpoint_state(folder, prefix, [absent], "other_list")
    listed = tf.train.get_checkpoint_state(folder, "other_list").all_model_checkpoint_paths
    return [
        [state.model_checkpoint_path, *state.all_model_checkpoint_paths],
        [os.path.basename(path) for path in listed],
        [tf.train.checkpoint_exists(path) for path in (prefix, absent)],
        [abs(time - os.path.getmtime(f"{prefix}.index")) < 1 for time in tf.train.get_checkpoint_mtimes(listed)],
        [error_of(lambda step=step: tf.train.assert_global_step(tf.constant(step))) for step in (1, 1.0, [1])],
        error_of(lambda: tf.train.Saver([tf.Variable(1.0)], saver_def=tf.train.SaverDef())),
    ]
