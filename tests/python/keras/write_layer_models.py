"""Saves each model of layer_cases.py, with what it does, in one archive: `PYTHON_WITH_1_14 write_layer_models.py`.

TensorFlow 1.14 needs h5py 2 for this.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import h5py
from tensorflow import keras

sys.path.append(str(Path(__file__).resolve().parents[1]))
import layer_cases


def save(name, path):
    """Gives a model that behaves as the saved one."""
    model = layer_cases.build(keras, name)
    model.set_weights(layer_cases.weights_for(model))
    model.save(path)
    return model


def save_for_cudnn(name, path):
    """No session on a CPU takes such a model. So it goes in a plain one's file, which TensorFlow converts to read."""
    model = layer_cases.build(keras, name)
    config, values = model.to_json(), layer_cases.weights_for(model)
    names = [weight.name for weight in model.weights]
    keras.backend.clear_session()
    plain = layer_cases.build(keras, name, layer_cases.without_cudnn(keras.layers))
    plain.save(path)
    with h5py.File(path, "a") as file:
        file.attrs["model_config"] = config.encode()
        for index, weight in enumerate(names):
            key = f"model_weights/{weight.partition('/')[0]}/{weight}"
            del file[key]
            file[key] = values[index]
    plain.load_weights(path)
    return plain


def main():
    answers = {}
    with tempfile.TemporaryDirectory() as folder:
        for index, name in enumerate(layer_cases.CASES):
            keras.backend.clear_session()
            model = (save_for_cudnn if "CuDNN" in name else save)(name, f"{folder}/{index}.h5")
            answers[name] = {"file": f"{index}.h5", "behaviour": layer_cases.behaviour(keras, model, name)}
        Path(folder, "answers.json").write_text(json.dumps(answers, indent=1))
        with tarfile.open(layer_cases.ARCHIVE, "w:xz") as archive:
            for path in sorted(Path(folder).iterdir()):
                with path.open("rb") as file:
                    entry = tarfile.TarInfo(path.name)  # Without an owner or a time.
                    entry.size = path.stat().st_size
                    archive.addfile(entry, file)


if __name__ == "__main__":
    main()
