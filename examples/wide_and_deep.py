"""Trains a wide-and-deep estimator from CSV, alone or on a cluster, and exports it for the model server.

    python examples/wide_and_deep.py --make-data
    python examples/wide_and_deep.py
    tensormill launch --chief --workers 2 --ps 1 --evaluator examples/wide_and_deep.py

    cd runs/wide_and_deep/export/final
    tensormill_model_server --model_name=trips --model_base_path=$PWD --rest_api_port=8501
    curl localhost:8501/v1/models/trips:classify -d '{"examples": [{"hour": 8.0, "line": "red", "stop": "stop-3"}]}'

The data is made up: whether a trip is late, by its hour, its line and its stop. Some stops delay only some lines, which
the wide part learns from a crossed column.
"""

import argparse
import csv
import random
from pathlib import Path

import tensormill as tf

LINES = ["red", "green", "blue"]
DEFAULTS = {"hour": [0.0], "line": [""], "stop": [""], "late": [0]}


def make_data(folder: Path) -> None:
    draw = random.Random(0)
    folder.mkdir(parents=True, exist_ok=True)
    for split, count in ("train", 20000), ("test", 2000):
        with open(folder / f"{split}.csv", "x", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(DEFAULTS)
            for _ in range(count):
                hour, line, stop = draw.randrange(24), draw.randrange(len(LINES)), draw.randrange(12)
                delay = (7 <= hour < 10) + (stop % len(LINES) == line) + draw.gauss(0, 0.25)
                writer.writerow([hour, LINES[line], f"stop-{stop}", int(delay > 0.5)])


def batches(path: Path, is_training: bool) -> tf.data.Dataset:
    def parse(lines: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        features = dict(zip(DEFAULTS, tf.io.decode_csv(lines, list(DEFAULTS.values())), strict=True))
        return features, features.pop("late")

    lines = tf.data.TextLineDataset(path).skip(1)
    return (lines.shuffle(10000).repeat() if is_training else lines).batch(128).map(parse).prefetch(1)


def train(data: Path, output: Path, steps: int) -> None:
    columns = tf.feature_column
    hours = columns.bucketized_column(columns.numeric_column("hour"), range(1, 24))
    line = columns.categorical_column_with_vocabulary_list("line", LINES)
    stop = columns.categorical_column_with_hash_bucket("stop", 100)
    wide = [hours, columns.crossed_column(["line", "stop"], 1000)]
    deep = [hours, columns.indicator_column(line), columns.embedding_column(stop, 4)]
    model = tf.estimator.DNNLinearCombinedClassifier(
        linear_feature_columns=wide,
        linear_optimizer=tf.train.FtrlOptimizer(0.2),
        dnn_feature_columns=deep,
        dnn_hidden_units=[32, 16],
        config=tf.estimator.RunConfig(output, save_checkpoints_secs=10),
    )
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(columns.make_parse_example_spec(wide + deep))
    outcome = tf.estimator.train_and_evaluate(
        model,
        tf.estimator.TrainSpec(lambda: batches(data / "train.csv", True), steps),
        tf.estimator.EvalSpec(
            lambda: batches(data / "test.csv", False), None, exporters=tf.estimator.FinalExporter("final", receiver)
        ),
    )
    if outcome:  # In a cluster, only the evaluator has one.
        results, [path] = outcome
        print(f"Accuracy after {results['global_step']} steps: {results['accuracy']:.1%}. Exported {path.decode()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default="runs/trips", help="the folder of train.csv and test.csv")
    parser.add_argument("--make-data", action="store_true", help="write those files, and end")
    parser.add_argument("--output", type=Path, default="runs/wide_and_deep", help="for checkpoints, events and exports")
    parser.add_argument("--steps", type=int, default=2000, help="the global step at which to stop")
    args = parser.parse_args()
    if args.make_data == (args.data / "train.csv").exists():
        parser.error(f"{args.data} has its data already" if args.make_data else "run it with --make-data first")
    make_data(args.data) if args.make_data else train(args.data, args.output, args.steps)


if __name__ == "__main__":
    main()
