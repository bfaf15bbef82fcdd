"""Sequences, texts and images into arrays."""

import json

import numpy as np
import pytest

import tensormill
from recorded import error_of, numbers, recorded

TEXTS = ["The cat sat on the mat.", "The dog, the CAT;\tand a bird!", "", "a bird's dog"]
IMAGES = numbers(6, 5, 4, 2)


def digest(x):
    return np.sum(x * numbers(*np.shape(x), seed=7))


@recorded
def test_padding(tf):
    pad = tf.keras.preprocessing.sequence.pad_sequences
    rows = [[1, 2, 3, 4], [], [5]]
    return (
        [pad(rows), pad(rows, 3), pad(rows, 2, "float32", "post", "post", 0.5), pad([[], [[1, 2]], [[3, 4], [5, 6]]])],
        pad([["a"], ["b", "c"]], dtype=object, value="-"),
        error_of(lambda: pad([1, 2])),
        error_of(lambda: pad(rows, padding="left"), "left"),
        error_of(lambda: pad([[[1, 2]], [[1]]])),
    )


@recorded
def test_word_pairs(tf):
    sequence = tf.keras.preprocessing.sequence
    pairs, labels = sequence.skipgrams([1, 2, 0, 3, 4], 9, 2, 1.5, shuffle=False, categorical=True)
    table = sequence.make_sampling_table(5)
    return pairs[:6], labels, sorted(word for word, _ in pairs[6:12]), table, sequence.make_sampling_table(3, 0.9)


@recorded(cases={"plain": {}, "strided": {"stride": 2, "sampling_rate": 2, "start_index": 1, "reverse": True}})
def test_time_series(tf, options):
    series = tf.keras.preprocessing.sequence.TimeseriesGenerator(
        np.arange(9), -np.arange(9), 3, batch_size=2, **options
    )
    return list(series), sorted(json.loads(series.to_json())["config"])


@recorded(
    cases={
        "plain": {},
        "limited": {"num_words": 4},
        "unknown words": {"num_words": 5, "oov_token": "?"},
        "characters": {"char_level": True, "num_words": 4, "lower": False},
    }
)
def test_tokenizer(tf, options):
    tokenizer = tf.keras.preprocessing.text.Tokenizer(**options)
    tokenizer.fit_on_texts(TEXTS[:2])
    tokenizer.fit_on_texts(TEXTS[2:])
    sequences = tokenizer.texts_to_sequences([*TEXTS, "a new cat", ["The", "cat"]])
    matrices = [digest(tokenizer.texts_to_matrix(TEXTS, mode)) for mode in ("binary", "count", "freq", "tfidf")]
    config = {key: json.loads(x) if "{" in str(x)[:1] else x for key, x in tokenizer.get_config().items()}
    return sequences, tokenizer.sequences_to_texts([[1, 2, 7, 99]]), matrices, config


def test_a_tokenizer_comes_back_from_json():
    text = tensormill.keras.preprocessing.text
    tokenizer = text.Tokenizer(5, oov_token="?")
    tokenizer.fit_on_texts(TEXTS)
    restored = text.tokenizer_from_json(tokenizer.to_json())
    for each in tokenizer, restored:
        each.fit_on_texts(["one more cat"])
    assert restored.get_config() == tokenizer.get_config()
    assert text.one_hot("a b a", 50)[::2] == [hash("a") % 49 + 1] * 2


@recorded
def test_words_and_labels(tf):
    text, utils = tf.keras.preprocessing.text, tf.keras.utils
    return (
        text.text_to_word_sequence(TEXTS[1], split="a"),
        text.hashing_trick(TEXTS[0], 20, "md5"),
        [utils.to_categorical(y) for y in (2, [0, 2], [[1], [0]], [[1, 0], [0, 1]])],
        [utils.normalize(np.array([[3.0, 4], [0, 0]])), utils.normalize(np.array([1.0, 3]), order=1)],
    )


@recorded(
    cases={
        "geometry": {"rotation_range": 40, "shear_range": 20, "zoom_range": 0.3, "width_shift_range": 0.3},
        "shifts": {"width_shift_range": 2, "height_shift_range": [-1, 2], "fill_mode": "constant", "cval": 3},
        "flips": {"horizontal_flip": True, "vertical_flip": True, "channel_shift_range": 0.5, "rescale": 2},
        "features": {"featurewise_center": True, "featurewise_std_normalization": True, "rescale": 3},
        "samples": {"samplewise_center": True, "samplewise_std_normalization": True},
        "whitening": {"featurewise_center": True, "zca_whitening": True, "zca_epsilon": 0.1},
        "channels first": {"data_format": "channels_first", "rotation_range": 30, "vertical_flip": True},
    },
    atol=1e-4,
)
def test_augmentation(tf, options):
    generator = tf.keras.preprocessing.image.ImageDataGenerator(**options)
    generator.fit(IMAGES)
    flow = generator.flow(IMAGES, np.arange(6), 4, sample_weight=np.arange(6) / 2, seed=1)
    return len(flow), [(digest(x), y, weights) for x, y, weights in (next(flow), next(flow), next(flow), flow[1])]


@recorded
def test_single_changes(tf):
    image = tf.keras.preprocessing.image
    np.random.seed(0)
    x, axes = IMAGES[0], (0, 1, 2)
    changed = (
        image.random_rotation(x, 30, *axes),
        image.random_shift(x, 0.2, 0.4, *axes),
        image.random_shear(x, 20, *axes),
    )
    return [digest(y) for y in (*changed, image.random_zoom(x, (0.5, 1), *axes), image.random_channel_shift(x, 0.5))]


@pytest.fixture
def pictures(tmp_path):
    """Each picture is of one colour, which tells its number."""
    for number, name in enumerate(["cats/a.png", "cats/b.PNG", "cats/more/c.bmp", "dogs/d.png", "dogs/e.png"]):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        tensormill.keras.preprocessing.image.save_img(tmp_path / name, np.full((4, 6, 3), 10 * number), scale=False)
    (tmp_path / "cats" / "notes.txt").write_text("no picture")
    return tmp_path


def test_pictures_and_arrays(pictures):
    image = tensormill.keras.preprocessing.image
    x = np.random.RandomState(0).randint(0, 256, (4, 6, 4))
    image.save_img(pictures / "x.png", x, scale=False)
    image.save_img(pictures / "x.jpg", x)
    np.testing.assert_array_equal(image.img_to_array(image.load_img(pictures / "x.png", color_mode="rgba")), x)
    grey = image.load_img(pictures / "x.jpg", color_mode="grayscale", target_size=(2, 3), interpolation="bilinear")
    assert image.img_to_array(grey, "channels_first").shape == (1, 2, 3)
    assert image.apply_brightness_shift(x[..., :3], 0.5).max() == pytest.approx(127.5, abs=0.5)
    (pictures / "cut.png").write_bytes((pictures / "x.png").read_bytes()[:70])
    for name in "cut.png", "cats/notes.txt":
        with pytest.raises(OSError, match=name):
            image.load_img(pictures / name)


def test_a_folder_for_each_class(pictures, capsys):
    generator = tensormill.keras.preprocessing.image.ImageDataGenerator(rescale=0.1, validation_split=0.5)
    flow = generator.flow_from_directory(pictures, (2, 3), batch_size=3, seed=3)
    assert capsys.readouterr().out == "Found 5 images belonging to 2 classes.\n"
    assert flow.class_indices == {"cats": 0, "dogs": 1} and flow.filenames[2] == "cats/more/c.bmp"
    x, y = map(np.concatenate, zip(flow[0], flow[1]))  # noqa: B905 (Python 3.7)
    order = x[:, 0, 0, 0].round().astype(int)
    assert x.shape == (5, 2, 3, 3) and sorted(order) == [0, 1, 2, 3, 4] != list(order)
    np.testing.assert_array_equal(y, np.eye(2)[[0, 0, 0, 1, 1]][order])
    held = generator.flow_from_directory(pictures, (2, 2), "grayscale", ["dogs", "cats"], "binary", subset="validation")
    assert held.filenames == ["dogs/d.png", "cats/a.png"] and sorted(next(held)[1]) == [0, 1]


def test_a_table_of_files(pictures):
    generator = tensormill.keras.preprocessing.image.ImageDataGenerator()
    table = {"filename": ["dogs/d.png", "gone.png", "cats/b.PNG"], "class": ["y", "z", ["x", "y"]], "age": [3, 4, 5]}
    with pytest.warns(UserWarning, match="1 rows"):
        x, y, weights = generator.flow_from_dataframe(table, pictures, weight_col="age", shuffle=False)[0]
        ages = generator.flow_from_dataframe(table, pictures, y_col="age", class_mode="raw", shuffle=False)[0][1]
    assert (x[:, 0, 0, 0].tolist(), y.tolist()) == ([30, 10], [[0, 1], [1, 1]])
    assert weights.tolist() == ages.tolist() == [3, 5]


def test_images_and_masks_change_alike_and_the_arrays_stay():
    generator = tensormill.keras.preprocessing.image.ImageDataGenerator(
        rotation_range=50, horizontal_flip=True, rescale=2
    )
    images = IMAGES.copy()
    flows = generator.flow(images, batch_size=4, seed=5), generator.flow((images, np.arange(6)), batch_size=4, seed=5)
    for _ in range(3):
        np.testing.assert_array_equal(next(flows[0]), next(flows[1])[0])
    np.testing.assert_array_equal(images, IMAGES)
