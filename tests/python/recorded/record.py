"""Records TensorFlow 1.14's answers: `python record.py PYTHON_WITH_1_14 TEST_FILE...`."""

import importlib
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path
from unittest.mock import MagicMock

_CHILD = "--in-tensorflow"


def record(path):
    """Runs in TensorFlow's interpreter. Gives whether every test of the file had an answer."""
    sys.path[:1] = [str(path.parent), str(Path(__file__).resolve().parents[1])]
    sys.modules.update({name: MagicMock() for name in ("pytest", "hypothesis", "tensormill")})
    import tensorflow as tf

    from recorded import ANSWERS, result_of

    if not tf.__version__.startswith("1.14."):
        sys.exit(f"{sys.executable} has TensorFlow {tf.__version__}, not 1.14")
    tf.compat.v1.logging.set_verbosity(tf.compat.v1.logging.ERROR)
    tests = [test for name, test in vars(importlib.import_module(path.stem)).items() if name.startswith("test_")]
    lines, complete = [], True
    for program, runs in (vars(test)["recording"] for test in tests if "recording" in vars(test)):
        for key, arguments in runs.items():
            try:
                answer = json.dumps(result_of(tf, program, arguments), separators=(",", ":"))
                lines.append(f"{json.dumps(key)}: {answer}")
            except Exception:
                print(f"{key} failed in TensorFlow:", traceback.format_exc(limit=4), file=sys.stderr)
                complete = False
    ANSWERS.mkdir(exist_ok=True)
    (ANSWERS / f"{path.stem}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return complete


def main(arguments):
    if len(arguments) < 2:
        sys.exit(__doc__)
    python, *files = arguments
    if python == _CHILD:
        return 0 if record(Path(files[0]).resolve()) else 1
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "PYTHONWARNINGS": "ignore", "PYTHONPATH": ""}
    return max(abs(subprocess.call([python, "-B", __file__, _CHILD, file], env=environment)) for file in files)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
