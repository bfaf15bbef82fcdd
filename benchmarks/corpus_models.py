#!/usr/bin/env python3
"""Time published, trained models beside TensorFlow's fastest configuration, on the corpus's own inputs.

    corpus_models.py [--corpus FOLDER] [MODEL ...]

By default it takes every GraphDef and SavedModel of the corpus that runs a matrix product or a convolution and whose
files hold at least 100 kB. A row counts only if Tensormill gives the corpus's answer. The first result is timed from
the reading of the files, with Tensormill's kernel cache as it is.
"""

import argparse
import json
import runpy
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from compare import (
    OURS,
    PEER,
    add_arguments,
    best_of_tensorflow,
    fastest_block,
    import_engine,
    start_tensorflow,
    summarize,
)
from worker import Worker, peak_megabytes

SMALLEST_MODEL = 100_000


def model_path(folder):
    return next(folder.glob("graph.pb*"), folder / "model")


def is_trained_network(folder):
    path, ops = model_path(folder), json.loads((folder / "case.json").read_text())["ops_run"]
    size = sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
    return size >= SMALLEST_MODEL and any("MatMul" in op or "Conv2D" in op for op in ops)


def time_model(module, folder, seconds):
    """In a worker. Raises if the first answer is not the corpus's."""
    tf, corpus = import_engine(module), SimpleNamespace(**runpy.run_path(str(folder.parents[1] / "check.py")))
    case, path = json.loads((folder / "case.json").read_text()), model_path(folder)
    names, fetches, inputs = case["feeds"], case["fetches"], corpus.arrays(folder / "inputs.npz")
    start = time.perf_counter()
    with tf.Graph().as_default(), tf.Session(config=tf.ConfigProto(allow_soft_placement=True)) as session:
        if path.is_dir():
            signature = tf.saved_model.load(session, case["tags"], str(path)).signature_def[case["signature"]]
            names = [signature.inputs[key].name for key in names]
            fetches = [signature.outputs[key].name for key in fetches]
        else:
            tf.import_graph_def(corpus.read_graph(tf, path), name="")
        feed = dict(zip(names, inputs, strict=True))
        results = session.run(fetches, feed)
        first = time.perf_counter() - start
        for actual, expected in zip(results, corpus.arrays(folder / "expected.npz"), strict=True):
            corpus.assert_same(actual, expected, case.get("atol", 1e-4))
        step = fastest_block(lambda: session.run(fetches, feed), seconds)
        return {"first": first, "step": step, "megabytes": peak_megabytes()}


def main(args):
    if not args.corpus.is_dir():
        print(f"There is no corpus in {args.corpus}.")
        return 0
    cases = (case for kind in ("graphs", "saved_models") for case in sorted(args.corpus.glob(f"{kind}/*/case.json")))
    folders = {case.parent.name: case.parent for case in cases}
    if unknown := set(args.names) - set(folders):
        sys.exit(f"{args.corpus} has no model {min(unknown)}")
    engine, peers = Worker("Tensormill", args.ours, [OURS]), start_tensorflow(args.peer, 10 + 2 * args.seconds)
    print(f"{'model':32}{'peer ms':>10} {'as':14}{'first s':>8}{'ours ms':>10}{'first s':>8}{'speed-up':>9}")
    rows = []
    for name in args.names or [name for name, folder in folders.items() if is_trained_network(folder)]:
        row = best_of_tensorflow(peers, name, "corpus_models.time_model", PEER, folders[name], args.seconds)
        ours = engine.call("corpus_models.time_model", OURS, folders[name], args.seconds)
        row |= ours | {"ratio": row["peer_step"] / ours["step"]} if ours else {"ratio": 0.0, "error": "failed"}
        figures = f"{ours['step'] * 1e3:10.4f}{ours['first']:8.2f}{row['ratio']:8.2f}x" if ours else "  failed"
        print(f"{name:32}{row['peer_step'] * 1e3:10.3f} {row['peer']:14}{row['peer_first']:8.2f}{figures}", flush=True)
        rows.append(row)
    return summarize(rows, args, against="TensorFlow's fastest configuration")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_arguments(parser, peer="tensorflow", seconds=0.4)
    parser.add_argument("--corpus", type=Path, default=Path(__file__).resolve().parents[2] / "shared/corpus")
    sys.exit(main(parser.parse_args()))
