import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments, command=("-m", "tensormill", "run", "program.py")):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path if path)}
        return subprocess.run(
            [sys.executable, *command, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_a_program_keeps_its_arguments_name_and_exit_status(run, program):
    source = """
        import sys
        import tensorflow as tf
        print(__name__, tf.__name__, sys.argv[1:], tf.Session().run(tf.constant(6) * 7))
        sys.exit(3)
    """
    done = run(source, "--help", "a b", "-m", command=["-m", "tensormill", "run", *program])
    assert (done.stdout, done.returncode) == ("__main__ tensormill ['--help', 'a b', '-m'] 42\n", 3)


def test_every_way_of_importing_gives_the_same_modules(run):
    done = run("""
        from tensorflow.python.framework import ops
        import tensorflow.compat.v1 as tf
        import tensorflow.compat.v1.train as train
        from tensorflow import nn
        from tensorflow.core.framework.summary_pb2 import Summary
        from tensorflow.python.ops.gen_math_ops import mat_mul
        from tensorflow.python.ops.array_ops import *
        import tensormill
        assert tf is tensormill and train is tf.train and nn is tf.nn and Summary is tf.Summary
        assert ops.Tensor is tf.Tensor and mat_mul is tf.raw_ops.MatMul and reshape is tf.reshape
        import tensorflow.lite
    """)
    assert done.stderr.splitlines()[-1].startswith("ModuleNotFoundError: Tensormill has no module 'tensorflow.lite'")


def test_child_processes_get_tensormill_too(run):
    done = run(
        """
        import multiprocessing, subprocess, sys

        def engine():
            import tensorflow
            return tensorflow.__name__

        if __name__ == "__main__":
            import tensormill
            tensormill.install()
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(engine), flush=True)
            subprocess.run([sys.executable, "-c", "import tensorflow; print(tensorflow.__name__)"])
    """,
        command=["program.py"],
    )
    assert done.stdout.split() == ["tensormill"] * 3, done.stderr


def test_installing_over_tensorflow_is_refused(run):
    done = run(
        """
        import sys, types, tensormill
        sys.modules["tensorflow"] = types.ModuleType("tensorflow")
        tensormill.install()
    """,
        command=["program.py"],
    )
    assert "RuntimeError: TensorFlow is already imported" in done.stderr


@pytest.mark.usefixtures("without_gpus")
def test_a_program_that_names_a_gpu_runs_with_one_notice(run):
    done = run("""
        import tensorflow as tf
        for index in range(2):
            with tf.device(f"/gpu:{index}"):
                print(tf.Session().run(tf.constant(index) + 1))
    """)
    assert done.stdout.split() == ["1", "2"]
    assert done.stderr.count("asks for a GPU") == 1


def test_the_command_explains_itself(run):
    assert "tensormill run (PROGRAM.py" in run("", command=["-m", "tensormill", "run", "--help"]).stdout
    assert run("", command=["-m", "tensormill", "run"]).returncode == 2
