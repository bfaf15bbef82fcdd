"""Image and sound files, and the summaries that hold them."""

import io

import numpy as np
import pytest
from PIL import Image

import tensormill as tf

PIXELS = (np.add.outer(np.arange(20), np.arange(27))[..., None] * [5, 3, 1]).astype(np.uint8)


def saved(format, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(file, format, **options)
    return file.getvalue()


ANIMATION = saved("GIF", save_all=True, append_images=[Image.fromarray(PIXELS[::-1])])
FILES = {
    "jpeg": saved("JPEG"),
    "gray jpeg": saved("JPEG", "L"),
    "cmyk jpeg": saved("JPEG", "CMYK"),
    "progressive jpeg": saved("JPEG", progressive=True),
    "png": saved("PNG"),
    "palette png": saved("PNG", "P"),
    "clear png": saved("PNG", "RGBA"),
    "gray png": saved("PNG", "L"),
    "bilevel png": saved("PNG", "1"),
    "bmp": saved("BMP"),
    "gif": ANIMATION,
}


def evaluated(on_both, function):
    return on_both(lambda tf: tf.Session().run(function(tf)))


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("channels", [0, 3])
def test_decoding_matches_tensorflow(on_both, kind, channels):
    ours, theirs = evaluated(on_both, lambda tf: tf.image.decode_image(FILES[kind], channels))
    np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_the_op_that_decodes_any_format(on_both, dtype):
    def decode(tf):
        options = [(FILES[kind], True) for kind in ("jpeg", "clear png", "bmp", "gif")] + [(ANIMATION, False)]
        return [tf.raw_ops.DecodeImage(contents=file, dtype=dtype, expand_animations=whole) for file, whole in options]

    for ours, theirs in zip(*evaluated(on_both, decode), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)


def test_each_decoder_and_its_options(on_both):
    jpeg, png = FILES["jpeg"], FILES["clear png"]
    ours, theirs = evaluated(
        on_both,
        lambda tf: [
            tf.image.decode_jpeg(jpeg, channels=1, ratio=2, dct_method="INTEGER_ACCURATE"),
            tf.image.decode_jpeg(png, channels=3),
            tf.image.decode_and_crop_jpeg(FILES["gray jpeg"], [3, 4, 9, 8]),
            tf.image.extract_jpeg_shape(jpeg),
            tf.image.decode_png(png, 1, tf.uint16) // 512,
            tf.image.decode_gif(ANIMATION),
            tf.image.decode_bmp(FILES["bmp"]),
            tf.stack([tf.io.is_jpeg(jpeg), tf.io.is_jpeg(png)]),
        ],
    )
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a.astype(int), b.astype(int), atol=a.dtype == np.uint16, strict=True)


def test_encoded_images_open_elsewhere(session):
    jpeg, png = session.run([tf.image.encode_jpeg(PIXELS, progressive=True), tf.image.encode_png(PIXELS)])
    np.testing.assert_array_equal(Image.open(io.BytesIO(png)), PIXELS)
    np.testing.assert_allclose(np.array(Image.open(io.BytesIO(jpeg)), int), PIXELS, atol=6)
    deep = PIXELS.astype(np.uint16) * 251
    np.testing.assert_array_equal(session.run(tf.image.decode_png(tf.image.encode_png(deep), dtype=tf.uint16)), deep)


def test_a_large_jpeg_is_written_whole(session):
    noise = np.random.default_rng(0).integers(256, size=(200, 200, 1), dtype=np.uint8)
    file = session.run(tf.image.encode_jpeg(noise, quality=100))
    assert len(file) > 30_000 and file.endswith(b"\xff\xd9")
    np.testing.assert_allclose(np.array(Image.open(io.BytesIO(file)), int), noise[..., 0], atol=3)


def test_a_jpeg_of_endless_scans_is_refused(session):
    file = FILES["progressive jpeg"]
    last_scan = file[file.rindex(b"\xff\xda") : -2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than 500 scans"):
        session.run(tf.image.decode_jpeg(file[:-2] + last_scan * 500 + file[-2:]))


def test_a_lower_jpeg_quality_loses_more(session):
    rough, fine = session.run([tf.image.random_jpeg_quality(PIXELS, 5, 10), tf.image.adjust_jpeg_quality(PIXELS, 95)])
    assert np.abs(rough - PIXELS.astype(int)).mean() > 2 * np.abs(fine - PIXELS.astype(int)).mean()


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "gif"])
def test_a_damaged_image_is_an_error_and_never_a_crash(session, kind):
    file, contents = FILES[kind], tf.placeholder(tf.string, [])
    image = tf.image.decode_image(contents)
    for length in (0, 5, 30, len(file) - 40):
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(image, {contents: file[:length]})
    random = np.random.default_rng(0)
    for _ in range(200):
        damaged = bytearray(file)
        damaged[random.integers(len(file))] = random.integers(256)
        try:
            assert session.run(image, {contents: bytes(damaged)}).ndim >= 3
        except tf.errors.InvalidArgumentError as error:
            assert "Decode" in error.message


def test_wav_files_match_tensorflows(on_both):
    sound = np.sin(np.arange(60, dtype=np.float32)).reshape(30, 2) * 1.1

    def program(tf):
        file = tf.audio.encode_wav(sound, 8000)
        return file, tf.audio.decode_wav(file), tf.audio.decode_wav(file, desired_channels=3, desired_samples=33)

    ours, theirs = evaluated(on_both, program)
    np.testing.assert_equal(ours, theirs)


def test_sampled_crops_keep_to_their_limits(session):
    crop = tf.image.sample_distorted_bounding_box([60, 80, 3], [[[0.4, 0.4, 0.6, 0.6]]], 1, 2, 1.0, [1, 2], [0.2, 0.5])
    crops = [session.run(crop) for _ in range(50)]
    assert len({tuple(begin) for begin, _, _ in crops}) > 20
    for begin, (height, width, _), box in crops:
        assert 0.19 < height * width / 4800 < 0.51 and 0.98 < width / height < 2.02
        assert (box[0, 0, :2] <= 0.4001).all() and (box[0, 0, 2:] >= 0.5999).all()
        assert begin[0] + height <= 60 and begin[1] + width <= 80


def test_summaries_match_tensorflows(on_both):
    images = np.stack([PIXELS / 100 - 1, PIXELS / 50]).astype(np.float32)
    images[0, 3, 3, 1] = np.nan

    def program(tf):
        tf.summary.image("signed", images)
        tf.summary.image("one", PIXELS[None], max_outputs=1, family="bytes")
        tf.summary.audio("clip", images[1, :2, :, 0] / 5, 8000)
        tf.summary.text("words", tf.constant(["a <b>", "c"]))
        tf.summary.tensor_summary("numbers", [1.0, 2.0], summary_description="two")
        summary = tf.Summary.FromString(tf.Session().run(tf.summary.merge_all()))
        pictures = []
        for value in summary.value:
            if value.HasField("image"):
                pictures.append(np.array(Image.open(io.BytesIO(value.image.encoded_image_string))))
                value.image.ClearField("encoded_image_string")
        return [(v.tag, str(v.image), str(v.audio), str(v.tensor), str(v.metadata)) for v in summary.value], pictures

    np.testing.assert_equal(*on_both(program))


def test_the_writer_cache_and_the_projector(tmp_path):
    from google.protobuf import text_format
    from tensorboard.plugins.projector import ProjectorConfig

    from tensormill.contrib.tensorboard.plugins import projector

    writer = tf.summary.FileWriterCache.get(str(tmp_path))
    assert tf.summary.FileWriterCache.get(str(tmp_path)) is writer
    config = projector.ProjectorConfig()
    config.embeddings.add(tensor_name="words:0").sprite.single_image_dim.extend([28, 28])
    projector.visualize_embeddings(writer, config)
    read = text_format.Parse((tmp_path / "projector_config.pbtxt").read_text(), ProjectorConfig())
    assert read.SerializeToString() == config.SerializeToString()
    tf.summary.FileWriterCache.clear()
    assert tf.summary.FileWriterCache.get(str(tmp_path)) is not writer


@pytest.mark.parametrize("uniform_noise", [True, False])
def test_noise_fills_a_glimpse_past_the_edge(session, uniform_noise):
    image = np.float32(PIXELS)
    glimpse = tf.image.extract_glimpse([image], [40, 54], [[20.0, 27.0]], False, False, uniform_noise)
    [pixels] = session.run(glimpse)
    np.testing.assert_array_equal(pixels[:20, :27], image)
    noise = pixels[20:]
    assert (noise >= 0).all() and (noise <= image.max((0, 1))).all()
    spread = image.max((0, 1)) / 12**0.5 if uniform_noise else image.std((0, 1))
    np.testing.assert_allclose(noise.std((0, 1)), spread, rtol=0.15)
