import json
import os
from pathlib import Path
from textwrap import dedent

import pytest


def write(files):
    for name, content in files.items():
        path = Path("project", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())


def check(command, files, options=""):
    """The status and the lines."""
    write(files)
    status, out, err = command.call(f"check project {options}")
    assert not err
    return status, out.decode().replace("project/", "").splitlines()


def notebook(*cells):
    described = [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": ["tf.absent_in_prose"]}, *described]}).encode()


def test_a_program_that_lacks_nothing_is_not_run(command):
    program = """\
        import tensorflow as tf
        open("ran", "w")
        FLAGS = tf.app.flags.FLAGS
        tf.GraphKeys.MINE = "mine"
        tf.nn.relu(FLAGS.rate, tf.GraphKeys.MINE, tf.float32.max, tf.__version__.split(".")).anything
    """
    assert check(command, {"a.py": program}) == (0, ["Tensormill lacks none of the 8 TensorFlow names in 1 file."])
    assert not os.path.exists("ran")


@pytest.mark.parametrize(
    ("program", "names"),
    [
        ("import tensorflow.compat.v1 as v1\nv1.nn.absent(1)", ["2: tf.compat.v1.nn.absent"]),
        ("import tensorflow.contrib.slim\ntensorflow.absent.thing", ["2: tf.absent.thing"]),
        (
            "from tensorflow.contrib import (slim,\n absent)\nslim.nope",
            ["2: tf.contrib.absent", "3: tf.contrib.slim.nope"],
        ),
        ("import tensorflow as tf\na, s = 1, tf.contrib.slim\nf(s.absent)", ["3: tf.contrib.slim.absent"]),
        ("from tensorflow import *\nnn.absent, unknown", ["2: tf.nn.absent"]),
        ("from tensorflow.absent import *", ["1: tf.absent"]),
        ("def f():\n  tf.absent\nimport tensorflow as tf", ["2: tf.absent"]),
        ("import tensorflow as tf\ntf.GraphKeys.ABSENT, tf.__main__", ["2: tf.GraphKeys.ABSENT", "2: tf.__main__"]),
        (
            "import tensorflow as tf\nclass A(tf.Base):\n tf = 1\n def f(self): tf.absent",
            ["2: tf.Base", "4: tf.absent"],
        ),
        ("try: import tensorflow as tf\nexcept ImportError: tf = None\ntf.absent", ["3: tf.absent"]),
        (
            "from tensorflow import nn\ndef f(nn): nn.a\ndef g():\n nn = []\n nn.b\n[nn.c for nn in ()]\nnn.d",
            ["7: tf.nn.d"],
        ),
        ("import tensorflow_hub as tf\nfrom .tensorflow import absent\ntf.absent", []),
    ],
)
def test_aliases(command, program, names):
    status, lines = check(command, {"a.py": program})
    assert (status, lines[:-1]) == (3 if names else 0, [f"a.py:{name}" for name in names])


def test_aliases_pass_between_the_trees_own_modules(command):
    files = {
        "common.py": "import tensorflow as tf\nfrom models.net import *\nslim = tf.contrib.slim",
        "models/net.py": "from common import *\ntf.absent",
        "models/train.py": "from ..common import slim as s\ns.absent",
        ".hidden/a.py": "import tensorflow.absent",
        "venv/lib/site-packages/a.py": "import tensorflow.absent",
    }
    assert check(command, files)[1][:-1] == ["models/net.py:2: tf.absent", "models/train.py:2: tf.contrib.slim.absent"]


def test_a_name_with_a_fallback_does_not_fail_the_check(command):
    program = """\
        import tensorflow as tf
        try:
            join = tf.old_join
        except AttributeError:
            join = tf.concat
        split = tf.old_split if hasattr(tf, "old_split") else tf.split
    """
    status, lines = check(command, {"a.py": program})
    assert (status, lines[:-1]) == (
        0,
        ["a.py:3: tf.old_join (has a fallback)", "a.py:6: tf.old_split (has a fallback)"],
    )


def test_notebooks(command):
    cells = (
        "%matplotlib inline\n!pip install \\\n  x\nimport tensorflow as tf\nfiles = !ls\ntf.add?\ntf.first",
        "%%bash\nls *",
        "print 1",
        "%%time\n%time tf.second()",
        "x = (5\n  % tf.third)",
    )
    old = {"worksheets": [{"cells": [{"cell_type": "code", "input": "import tensorflow.fourth"}]}]}
    status, lines = check(command, {"a.ipynb": notebook(*cells), "b.ipynb": json.dumps(old)})
    assert status == 3 and lines[4].startswith("a.ipynb:cell 4:1: not checked. It is not Python 3")
    assert lines[:4] == [
        "a.ipynb:cell 2:7: tf.first",
        "a.ipynb:cell 5:2: tf.second",
        "a.ipynb:cell 6:2: tf.third",
        "b.ipynb:cell 1:1: tf.fourth",
    ]


def test_files_as_people_save_them(command):
    program = "import tensorflow as tf\r\ntf.absent('é')\r\n"
    files = {
        "bom.py": program.encode("utf-8-sig"),
        "latin.py": f"# coding: latin-1\n{program}".encode("latin-1"),
        "marked.ipynb": b"\xef\xbb\xbf" + notebook(program),
    }
    places = "bom.py:2", "latin.py:3", "marked.ipynb:cell 2:2"
    assert check(command, files)[1][:-1] == [f"{place}: tf.absent" for place in places]


def test_files_that_cannot_be_read_do_not_stop_the_rest(command):
    faults = {
        "binary.py": (b"\0\1", "null bytes"),
        "cut.ipynb": (notebook("1")[:-5], "It is not JSON"),
        "deep.py": ("a" + ".b" * 5000, "nested too deeply"),
        "huge.py": (b" " * (17 << 20), "larger than 16 MiB"),
        "list.ipynb": ("[]", "not a notebook"),
        "old\x1b.py": ("\nprint 'hello'", "Missing parentheses"),
        "undeclared.py": (b"x = '\xe9'", "can't decode"),
    }
    write({name: content for name, (content, _) in faults.items()})
    os.symlink("nowhere", "project/link.py")
    os.mkfifo("project/pipe.py")
    status, lines = check(command, {})
    assert status == 4 and lines[-1].endswith("9 files could not be read whole.") and "".join(lines).isprintable()

    status, lines = check(command, {"z.py": "import tensorflow.absent"}, "--json")
    report = json.loads("".join(lines))
    assert report["missing"] == [{"file": "z.py", "cell": None, "line": 1, "name": "tf.absent", "has_fallback": False}]
    causes = {each["file"]: each["cause"] for each in report["unread"]}
    assert status == 3 and all(cause in causes[name] for name, (_, cause) in faults.items()), causes


def test_a_path_without_sources(command):
    assert command.error("check absent") == "absent: No such file or directory"
    assert command.error("check logs") == "logs: There are no .py or .ipynb files"
