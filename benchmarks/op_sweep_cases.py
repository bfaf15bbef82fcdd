"""The cases of op_sweep.py. A family yields cases; a case builds its ops from a small and from a large list of sizes.

Every input is fed or is a variable, so that no engine can fold the work away. A case has a gradient if it calls `x`
itself, and then its first result must have a static shape.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

SMALL, LARGE, NARROW = (8, 16), (1024, 1024), (262144, 3)


class Case(NamedTuple):
    name: str
    build: Callable[..., Any]
    small: Sequence[int] = SMALL
    large: Sequence[int] = LARGE


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy at a multiple of 64 bytes, which TensorFlow can read in place."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    copy = memory[-memory.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class Inputs:
    """Makes the placeholders of one graph at a time, and their seeded values."""

    def __init__(self, tf: Any) -> None:
        self.tf = tf
        self.reset()

    def reset(self) -> None:
        self.random = np.random.default_rng(0)
        self.feeds: dict[Any, np.ndarray] = {}
        self.sources: list[Any] = []

    def __call__(self, *shape: int, dtype: Any = np.float32, low: float = -1) -> Any:
        """Numbers from `low` to 1, with respect to which the gradient is taken."""
        return self.source(self.numbers(shape, dtype, low))

    def numbers(self, shape: Sequence[int], dtype: Any = np.float32, low: float = -1) -> np.ndarray:
        def draw() -> np.ndarray:
            return low + (1 - low) * self.random.random(shape, np.float32)

        return np.asarray(draw() + 1j * draw() if np.dtype(dtype).kind == "c" else draw(), dtype)

    def feed(self, array: np.ndarray) -> Any:
        is_text = array.dtype == object
        placeholder = self.tf.placeholder(self.tf.string if is_text else array.dtype, array.shape)
        self.feeds[placeholder] = array if is_text else aligned(array)
        return placeholder

    def source(self, array: np.ndarray) -> Any:
        self.sources.append(self.feed(array))
        return self.sources[-1]

    def data(self, *shape: int, dtype: Any = np.float32, low: float = -1) -> Any:
        return self.feed(self.numbers(shape, dtype, low))

    def ints(self, limit: int, *shape: int, dtype: Any = np.int32) -> Any:
        return self.feed(self.random.integers(limit, size=shape).astype(dtype))

    def sorted_ints(self, limit: int, count: int) -> Any:
        return self.feed((np.arange(count) * limit // count).astype(np.int32))

    def mask(self, *shape: int) -> Any:
        return self.ints(2, *shape, dtype=bool)

    def variable(self, *shape: int) -> Any:
        return self.tf.Variable(self.data(*shape))

    def definite(self, batch: int, n: int) -> np.ndarray:
        noise = self.numbers((batch, n, n)) / n
        return noise + noise.transpose(0, 2, 1) + np.diag(np.linspace(2, 4, n, dtype=np.float32))

    def texts(self, count: int, make: Callable[[int], str | bytes]) -> Any:
        made = map(make, self.random.integers(100_000, size=count).tolist())
        return self.feed(np.array([text.encode() if isinstance(text, str) else text for text in made], object))

    def words(self, count: int) -> Any:
        return self.texts(count, "word{}".format)

    def sentences(self, count: int) -> Any:
        return self.texts(count, lambda i: f"The {i} quick brown foxes jump over {i % 97} lazy dogs")

    def sparse(self, m: int, n: int, values: Callable[[int], Any] | None = None) -> Any:
        """One element in sixteen is present."""
        indices = np.argwhere(self.random.random((m, n)) < 1 / 16)
        return self.tf.SparseTensor(self.feed(indices), (values or self.data)(len(indices)), [m, n])


def shaped(tensor: Any, *shape: int) -> Any:
    tensor.set_shape(shape)
    return tensor


def elementwise(tf: Any, x: Inputs) -> Iterator[Case]:
    yield Case("add", lambda m, n: x(m, n) + x(m, n))
    yield Case("divide", lambda m, n: x(m, n) / x(m, n, low=0.5))
    yield Case("multiply_row", lambda m, n: x(m, n) * x(n))
    yield Case("multiply_column", lambda m, n: x(m, n) * x(m, 1))
    yield Case("multiply_outer", lambda m, n: x(m, 1) * x(n))
    yield Case("multiply_narrow_row", lambda m, n: x(m, n) * x(n), large=NARROW)
    yield Case("multiply_narrow_column", lambda m, n: x(m, n) * x(m, 1), large=NARROW)
    yield Case("select", lambda m, n: tf.where(x.mask(m, n), x(m, n), x(m, n)))
    yield Case("compare", lambda m, n: x.data(m, n) < x.data(m, n))
    yield Case("add_n", lambda m, n: tf.add_n([x.data(m, n) for _ in range(4)]))
    yield Case("floor_divide", lambda m, n: x.ints(10**6, m, n) // (x.ints(100, m, n) + 1))
    yield Case("pow", lambda m, n: x(m, n, low=0.1) ** x(m, n), large=(512, 512))
    yield Case("tanh_float64", lambda m, n: tf.tanh(x(m, n, dtype=np.float64)), large=(512, 512))
    for name in "exp", "log", "tanh", "rsqrt", "sin", "erf", "lgamma":
        yield Case(name, lambda m, n, name=name: getattr(tf, name)(x(m, n, low=0.1)), large=(512, 512))
    yield Case("igamma", lambda m, n: tf.igamma(x.data(m, n, low=0.1), x.data(m, n, low=0.1)), large=(128, 128))
    for name in "relu", "elu", "softplus":
        yield Case(name, lambda m, n, name=name: getattr(tf.nn, name)(x(m, n)))


def reduction(tf: Any, x: Inputs) -> Iterator[Case]:
    for name, reduce in ("sum", tf.reduce_sum), ("max", tf.reduce_max):
        yield Case(f"{name}_all", lambda m, n, reduce=reduce: reduce(x(m, n)))
        for axis, along in enumerate(["columns", "rows"]):
            for width, large in ("", LARGE), ("narrow_", NARROW):
                yield Case(f"{name}_{width}{along}", lambda m, n, f=reduce, axis=axis: f(x(m, n), axis), large=large)
    yield Case("mean_middle", lambda m, n: tf.reduce_mean(x(m, 32, n), 1), large=(512, 64))
    yield Case("product_rows", lambda m, n: tf.reduce_prod(x(m, n, low=0.99), 1), large=(512, 512))
    yield Case("any_rows", lambda m, n: tf.reduce_any(x.mask(m, n), 1))
    yield Case("logsumexp", lambda m, n: tf.reduce_logsumexp(x(m, n), 1))
    yield Case("argmax_rows", lambda m, n: tf.argmax(x.data(m, n), 1))
    yield Case("argmax_columns", lambda m, n: tf.argmax(x.data(m, n), 0))
    yield Case("argmax_narrow_rows", lambda m, n: tf.argmax(x.data(m, n), 1), large=(65536, 10))
    yield Case("cumsum_rows", lambda m, n: tf.cumsum(x(m, n), 1))
    yield Case("cumsum_columns", lambda m, n: tf.cumsum(x(m, n), 0))


def dtypes(tf: Any, x: Inputs) -> Iterator[Case]:
    half, pair = np.float16, np.complex64
    yield Case("cast_to_int", lambda m, n: tf.cast(x.data(m, n, low=-100), tf.int32))
    yield Case("cast_from_bytes", lambda m, n: tf.cast(x.ints(256, m, n, dtype=np.uint8), tf.float32))
    yield Case("cast_to_half", lambda m, n: tf.cast(x(m, n), tf.float16))
    yield Case("bitcast", lambda m, n: tf.bitcast(x.data(m, n), tf.uint8))
    yield Case("half_multiply", lambda m, n: x(m, n, dtype=half) * x(m, n, dtype=half))
    yield Case("half_product", lambda m, n: x(m, n, dtype=half) @ x(n, n, dtype=half), large=(256, 256))
    yield Case("complex_multiply", lambda m, n: x(m, n, dtype=pair) * x(m, n, dtype=pair), large=(512, 512))
    yield Case("complex_abs", lambda m, n: tf.abs(x(m, n, dtype=pair)), large=(512, 512))
    yield Case("complex_exp", lambda m, n: tf.exp(x(m, n, dtype=pair)), large=(256, 256))
    yield Case("complex_sum", lambda m, n: tf.reduce_sum(x(m, n, dtype=pair), 1), large=(512, 512))
    yield Case("complex_transpose", lambda m, n: tf.linalg.adjoint(x(m, n, dtype=pair)), large=(512, 512))
    yield Case("complex_product", lambda m, n: x(m, n, dtype=pair) @ x(n, n, dtype=pair), large=(128, 128))


def movement(tf: Any, x: Inputs) -> Iterator[Case]:
    images = {"small": (1, 4), "large": (8, 56)}
    yield Case("transpose", lambda m, n: tf.transpose(x(m, n)))
    yield Case("transpose_narrow", lambda m, n: tf.transpose(x(m, n)), large=NARROW)
    yield Case("transpose_bytes", lambda m, n: tf.transpose(x.ints(256, m, n, dtype=np.uint8)))
    yield Case("channels_first", lambda b, n: tf.transpose(x(b, n, n, 64), [0, 3, 1, 2]), **images)
    yield Case("split_heads", lambda b, n: tf.transpose(x(b, n, 32, 64), [0, 2, 1, 3]), **images)
    yield Case("reshape", lambda m, n: tf.reshape(x(m, n), [n, m]))
    yield Case("slice", lambda m, n: x(m, n)[1:-1, 2:-2])
    yield Case("slice_rows", lambda m, n: x(m, n)[: m // 2])
    yield Case("slice_strided", lambda m, n: x(m, n)[::2, ::2])
    yield Case("reverse", lambda m, n: tf.reverse(x(m, n), [1]))
    yield Case("mirror_image", lambda b, n: tf.reverse(x(b, 4 * n, 4 * n, 3), [2]), **images)
    yield Case("reverse_sequence", lambda m, n: tf.reverse_sequence(x(m, 16, n), x.ints(16, m), 1), large=(256, 256))
    yield Case("roll", lambda m, n: tf.roll(x(m, n), 3, 1))
    yield Case("concat", lambda m, n: tf.concat([x(m, n), x(m, n)], 1))
    yield Case("stack_last", lambda m, n: tf.stack([x(m, n), x(m, n), x(m, n)], 2), large=(512, 512))
    yield Case("split", lambda m, n: tf.split(x.data(m, n), 4, 1))
    yield Case("pad", lambda b, n: tf.pad(x(b, n, n, 32), [[0, 0], [1, 1], [1, 1], [0, 0]]), **images)
    yield Case("pad_reflect", lambda m, n: tf.pad(x(m, n), [[2, 2], [2, 2]], "REFLECT"))
    yield Case("tile", lambda m, n: tf.tile(x(m, n), [4, 4]), large=(256, 256))
    yield Case("depth_to_space", lambda b, n: tf.depth_to_space(x(b, n, n, 32), 2), **images)
    yield Case("space_to_batch", lambda b, n: tf.space_to_batch(x(b, n, n, 32), [[0, 0], [0, 0]], 2), **images)
    yield Case("one_hot", lambda m, n: tf.one_hot(x.ints(n, m), n))
    yield Case("band_part", lambda m, n: tf.linalg.band_part(x(m, n), -1, 0))
    yield Case("diagonal", lambda m, n: tf.linalg.diag(x(m, n)), large=(64, 128))


def indexing(tf: Any, x: Inputs) -> Iterator[Case]:
    rows, flat = {"large": (16384, 64)}, {"small": (64,), "large": (131072,)}
    yield Case("gather_rows", lambda m, n: tf.gather(x.data(m, n), x.ints(m, m)), **rows)
    yield Case("gather_columns", lambda m, n: tf.gather(x(m, n), x.ints(n, n), axis=1), large=(512, 512))
    yield Case("gather_nd", lambda m, n: tf.gather_nd(x(m, n), x.ints(m, m * n // 8, 2)))
    yield Case("scatter_nd", lambda m, n: tf.scatter_nd(x.ints(m, m, 1), x(m, n), [m, n]), **rows)
    yield Case("scatter_add", lambda m, n: tf.scatter_add(x.variable(m, n), x.ints(m, m), x.data(m, n)).op, **rows)
    yield Case("segment_sum", lambda m, n: shaped(tf.segment_sum(x(m, n), x.sorted_ints(8, m)), 8, n), **rows)
    yield Case("unsorted_segment_sum", lambda m, n: tf.unsorted_segment_sum(x(m, n), x.ints(m, m), m), **rows)
    yield Case("partition", lambda m, n: tf.dynamic_partition(x.data(m, n), x.ints(4, m), 4), **rows)
    yield Case("stitch", lambda m, n: tf.dynamic_stitch([x.sorted_ints(m, m)], [x.data(m, n)]), **rows)
    yield Case("boolean_mask", lambda m, n: tf.boolean_mask(x.data(m, n), x.mask(m)), **rows)
    yield Case("where", lambda m, n: tf.where(x.mask(m, n)), large=(512, 512))
    yield Case("unique", lambda n: tf.unique(x.ints(n // 4, n)), **flat)
    yield Case("bincount", lambda n: tf.bincount(x.ints(1000, n)), **flat)
    yield Case("histogram", lambda n: tf.histogram_fixed_width(x.data(n), [-1.0, 1.0]), **flat)
    yield Case("search_sorted", lambda n: tf.searchsorted(x.sorted_ints(n, n), x.ints(n, n)), **flat)
    yield Case("sort", lambda m, n: tf.sort(x.data(m, n)), large=(64, 1024))
    yield Case("top_k", lambda m, n: tf.nn.top_k(x(m, n), 5))
    yield Case("in_top_k", lambda m, n: tf.nn.in_top_k(x.data(m, n), x.ints(n, m), 5))


def products(tf: Any, x: Inputs) -> Iterator[Case]:
    def product(m: int, k: int, n: int) -> Any:
        return x(m, k) @ x(k, n)

    yield Case("square", product, (16, 16, 16), (512, 512, 512))
    yield Case("vector_matrix", product, (1, 16, 16), (1, 1024, 1024))
    yield Case("matrix_vector", product, (16, 16, 1), (1024, 1024, 1))
    yield Case("narrow", product, (16, 3, 3), (65536, 3, 3))
    yield Case("deep", product, (4, 64, 4), (16, 32768, 16))
    yield Case("transposed", lambda m, n: tf.matmul(x(n, m), x(n, n), True, True), large=(384, 384))
    yield Case("float64", lambda m, n: x(m, n, dtype=np.float64) @ x(n, n, dtype=np.float64), large=(384, 384))
    yield Case("int32", lambda m, n: x.ints(9, m, n) @ x.ints(9, n, n), large=(256, 256))
    yield Case("batched", lambda b, n: x(b, n, n) @ x(b, n, n), (2, 8), (64, 64))
    yield Case("batched_tiny", lambda b, n: x(b, n, n) @ x(b, n, n), (2, 3), (16384, 3))
    yield Case("einsum", lambda b, n: tf.einsum("bqhd,bkhd->bhqk", x(b, n, 4, 32), x(b, n, 4, 32)), (1, 4), (8, 128))


def convolution(tf: Any, x: Inputs) -> Iterator[Case]:
    sizes = (1, 8, 4), (8, 32, 64)
    nn, ones = tf.nn, [1, 1, 1, 1]

    def plain(taps: int, stride: int = 1) -> Callable[..., Any]:
        return lambda b, n, c: nn.conv2d(x(b, n, n, c), x(taps, taps, c, c), stride, "SAME")

    def transposed(b: int, n: int, c: int) -> Any:
        return nn.conv2d_transpose(x(b, n // 2, n // 2, c), x(4, 4, c, c), [b, n, n, c], 2)

    def channels_first(b: int, n: int, c: int) -> Any:
        return nn.conv2d(x(b, c, n, n), x(3, 3, c, c), 1, "SAME", data_format="NCHW")

    yield Case("3x3", plain(3), *sizes)
    yield Case("1x1", plain(1), *sizes)
    yield Case("strided", plain(3, 2), *sizes)
    yield Case("dilated", lambda b, n, c: nn.atrous_conv2d(x(b, n, n, c), x(3, 3, c, c), 2, "SAME"), *sizes)
    yield Case("first_layer", lambda b, n, c: nn.conv2d(x(b, 2 * n, 2 * n, 3), x(7, 7, 3, c), 2, "SAME"), *sizes)
    yield Case("transposed", transposed, *sizes)
    yield Case("channels_first", channels_first, *sizes)
    yield Case("1d", lambda b, n, c: nn.conv1d(x(b, 8 * n, c), x(5, c, c), 1, "SAME"), *sizes)
    yield Case("3d", lambda n, c: nn.conv3d(x(2, n, n, n, c), x(3, 3, 3, c, c), [1] * 5, "SAME"), (4, 2), (16, 16))
    yield Case("depthwise", lambda b, n, c: nn.depthwise_conv2d(x(b, n, n, c), x(3, 3, c, 1), ones, "SAME"), *sizes)
    yield Case("dilation", lambda b, n, c: nn.dilation2d(x(2, n, n, c), x(3, 3, c), ones, ones, "SAME"), *sizes)
    patches = [1, 3, 3, 1], ones, ones, "SAME"
    yield Case("patches", lambda b, n, c: tf.extract_image_patches(x.data(2, n, n, c), *patches), *sizes)


def layers(tf: Any, x: Inputs) -> Iterator[Case]:
    sizes, classes = ((1, 8, 4), (16, 32, 64)), {"large": (512, 1000)}
    nn = tf.nn

    def batch_norm_inference(b: int, n: int, c: int) -> Any:
        return nn.fused_batch_norm(x(b, n, n, c), x(c), x(c), x.data(c), x.data(c, low=0.5), is_training=False)[0]

    def layer_norm(m: int, n: int) -> Any:
        values = x(m, n)
        return nn.batch_normalization(values, *nn.moments(values, [1], keep_dims=True), x(n), x(n), 1e-5)

    def ctc_loss(steps: int, batch: int) -> Any:
        places = np.argwhere(np.ones((batch, steps // 4)))
        labels = tf.SparseTensor(x.feed(places), x.ints(28, len(places)), [batch, steps // 4])
        return shaped(nn.ctc_loss(labels, x(steps, batch, 29), [steps] * batch), batch)

    def ctc_decoder(decode: Callable[..., Any]) -> Callable[..., Any]:
        return lambda steps, batch: decode(x.data(steps, batch, 29, low=-9), [steps] * batch)[0]

    def softmax_loss(m: int, n: int) -> Any:
        labels = x.feed(np.eye(n, dtype=np.float32)[x.random.integers(n, size=m)])
        return nn.softmax_cross_entropy_with_logits_v2(labels, x(m, n))

    def sparse_softmax_loss(m: int, n: int) -> Any:
        return nn.sparse_softmax_cross_entropy_with_logits(labels=x.ints(n, m), logits=x(m, n))

    yield Case("max_pool", lambda b, n, c: nn.max_pool(x(b, n, n, c), 2, 2, "VALID"), *sizes)
    yield Case("max_pool_overlapping", lambda b, n, c: nn.max_pool(x(b, n, n, c), 3, 2, "SAME"), *sizes)
    yield Case("max_pool_3d", lambda b, n, c: nn.max_pool3d(x(1, 2 * b, n, n, c), 2, 2, "VALID"), *sizes)
    yield Case("average_pool", lambda b, n, c: nn.avg_pool(x(b, n, n, c), 3, 1, "SAME"), *sizes)
    yield Case("bias_add", lambda b, n, c: nn.bias_add(x(b, n, n, c), x(c)), *sizes)
    yield Case("batch_norm", lambda b, n, c: nn.fused_batch_norm(x(b, n, n, c), x(c), x(c)), *sizes)
    yield Case("batch_norm_inference", batch_norm_inference, *sizes)
    yield Case("local_response_norm", lambda b, n, c: nn.lrn(x(2, n, n, c), 4), *sizes)
    yield Case("layer_norm", layer_norm)
    yield Case("softmax", lambda m, n: nn.softmax(x(m, n)), **classes)
    yield Case("softmax_narrow", lambda m, n: nn.softmax(x(m, n)), large=(65536, 4))
    yield Case("log_softmax", lambda m, n: nn.log_softmax(x(m, n)), **classes)
    yield Case("softmax_loss", softmax_loss, **classes)
    yield Case("sparse_softmax_loss", sparse_softmax_loss, **classes)
    yield Case("l2_loss", lambda m, n: nn.l2_loss(x(m, n)))
    yield Case("fake_quantize", lambda m, n: tf.fake_quant_with_min_max_args(x(m, n, low=-8)))
    yield Case("ctc_loss", ctc_loss, (8, 2), (128, 16))
    yield Case("ctc_greedy", ctc_decoder(nn.ctc_greedy_decoder), (8, 2), (256, 32))
    yield Case("ctc_beam_search", ctc_decoder(nn.ctc_beam_search_decoder), (4, 1), (32, 4))


def random(tf: Any, x: Inputs) -> Iterator[Case]:
    seeds, raw, sizes = {"seed": 1, "seed2": 2}, tf.raw_ops, {"large": (512, 512)}
    yield Case("uniform", lambda m, n: raw.RandomUniform(shape=[m, n], dtype=tf.float32, **seeds), **sizes)
    yield Case("integers", lambda m, n: raw.RandomUniformInt(shape=[m, n], minval=0, maxval=1000, **seeds), **sizes)
    yield Case("normal", lambda m, n: raw.RandomStandardNormal(shape=[m, n], dtype=tf.float32, **seeds), **sizes)
    yield Case("truncated_normal", lambda m, n: raw.TruncatedNormal(shape=[m, n], dtype=tf.float32, **seeds), **sizes)
    yield Case("gamma", lambda m, n: raw.RandomGamma(shape=[m], alpha=x.data(n, low=0.5), **seeds), large=(128, 128))

    # TensorFlow's draws depend on how it shares the rows among threads, so one class takes all the weight.
    def certain(m: int, n: int) -> Any:
        return x.feed(x.numbers((m, n)) + 50 * np.eye(m, n, dtype=np.float32))

    yield Case("multinomial", lambda m, n: raw.Multinomial(logits=certain(m, n), num_samples=4, **seeds), **sizes)
    yield Case("shuffle", lambda m, n: raw.RandomShuffle(value=x.data(m, n), **seeds), large=(16384, 16))


def linalg(tf: Any, x: Inputs) -> Iterator[Case]:
    la = tf.linalg
    for suffix, sizes in ("", ((1, 4), (1, 192))), ("_batched", ((4, 3), (2048, 4))):
        yield Case(f"cholesky{suffix}", lambda b, n: la.cholesky(x.source(x.definite(b, n))), *sizes)
        yield Case(f"inverse{suffix}", lambda b, n: la.inv(x.source(x.definite(b, n))), *sizes)
        yield Case(f"solve{suffix}", lambda b, n: la.solve(x.source(x.definite(b, n)), x(b, n, 4)), *sizes)
        yield Case(
            f"triangular{suffix}", lambda b, n: la.triangular_solve(x.feed(x.definite(b, n)), x(b, n, n)), *sizes
        )
        yield Case(f"determinant{suffix}", lambda b, n: la.slogdet(x.feed(x.definite(b, n))), *sizes)
        # The signs of the factors are a matter of choice.
        yield Case(f"qr{suffix}", lambda b, n: [tf.abs(factor) for factor in la.qr(x.data(b, n, n))], *sizes)
        yield Case(f"svd{suffix}", lambda b, n: la.svd(x.data(b, n, n))[0], *sizes)
        yield Case(f"eigh{suffix}", lambda b, n: la.eigh(x.feed(x.definite(b, n)))[0], *sizes)


def signal(tf: Any, x: Inputs) -> Iterator[Case]:
    sizes = {"large": (128, 1024)}
    yield Case("fft", lambda m, n: tf.signal.fft(x(m, n, dtype=np.complex64)), **sizes)
    yield Case("fft_odd_length", lambda m, n: tf.signal.fft(x.data(m, n - 1, dtype=np.complex64)), large=(64, 1002))
    yield Case("fft2d", lambda m, n: tf.signal.fft2d(x.data(m, n, dtype=np.complex64)), large=(256, 256))
    yield Case("rfft", lambda m, n: tf.signal.rfft(x(m, n)), **sizes)
    yield Case("spectrogram", lambda m, n: tf.abs(tf.signal.stft(x.data(m, n), 256, 128)), (1, 512), (8, 16000))


def images(tf: Any, x: Inputs) -> Iterator[Case]:
    sizes, image = ((1, 8), (4, 128)), tf.image

    def picture(n: int) -> np.ndarray:
        ramp = np.add.outer(np.arange(n), np.arange(n))[..., None] * [1, 2, 3]
        return (ramp // 4 + x.random.integers(8, size=ramp.shape)).astype(np.uint8)

    def boxes(count: int) -> Any:
        corners = x.numbers((count, 2), low=0) * 0.7
        return x.feed(np.concatenate([corners, corners + 0.3], 1))

    def codec(encode: Callable[..., Any], decode: Callable[..., Any]) -> Callable[..., Any]:
        return lambda n: decode(tf.Variable(encode(x.feed(picture(n)))))

    def crops(b: int, n: int) -> Any:
        return image.crop_and_resize(x(b, n, n, 16), boxes(n), x.ints(b, n), [14, 14])

    for name in "bilinear", "nearest_neighbor", "bicubic":
        resize = getattr(image, f"resize_{name}")
        yield Case(f"resize_{name}", lambda b, n, f=resize: f(x(b, n, n, 3), [n * 7 // 4] * 2), *sizes)
    yield Case("resize_features", lambda b, n: image.resize_bilinear(x(b, n // 4, n // 4, 64), [n // 2] * 2), *sizes)
    yield Case("resize_area", lambda b, n: image.resize_area(x.data(b, 2 * n, 2 * n, 3), [n - 1] * 2), *sizes)
    yield Case("crop_and_resize", crops, *sizes)
    yield Case("rgb_to_hsv", lambda b, n: image.rgb_to_hsv(x.data(b, n, n, 3, low=0)), *sizes)
    yield Case("adjust_hue", lambda b, n: image.adjust_hue(x.data(b, n, n, 3, low=0), 0.2), *sizes)
    yield Case("adjust_saturation", lambda b, n: image.adjust_saturation(x.data(b, n, n, 3, low=0), 0.5), *sizes)
    yield Case("adjust_contrast", lambda b, n: image.adjust_contrast(x.data(b, n, n, 3, low=0), 2), *sizes)
    yield Case("suppression", lambda n: image.non_max_suppression(boxes(n), x.data(n), 100), (16,), (4096,))
    yield Case("decode_jpeg", codec(image.encode_jpeg, image.decode_jpeg), (16,), (512,))
    yield Case("decode_png", codec(image.encode_png, image.decode_png), (16,), (512,))
    yield Case("jpeg_round_trip", lambda n: image.decode_jpeg(image.encode_jpeg(x.feed(picture(n)))), (16,), (512,))
    yield Case("png_round_trip", lambda n: image.decode_png(image.encode_png(x.feed(picture(n)))), (16,), (128,))


def text(tf: Any, x: Inputs) -> Iterator[Case]:
    sizes, strings = ((4,), (4096,)), tf.strings

    def lookup(n: int) -> Any:
        entries = tf.lookup.KeyValueTensorInitializer([f"word{i}" for i in range(n)], np.arange(n))
        return tf.lookup.StaticHashTable(entries, -1).lookup(x.texts(n, lambda i: f"word{i % (2 * n)}"))

    def example(i: int) -> bytes:
        record = tf.train.Example()
        features = record.features.feature
        features["label"].int64_list.value.append(i)
        features["x"].float_list.value.extend([i / 2] * 32)
        features["tags"].bytes_list.value.extend([b"tag%d" % i] * (i % 4))
        return record.SerializeToString()

    features = {
        "label": tf.FixedLenFeature([], tf.int64),
        "x": tf.FixedLenFeature([32], tf.float32),
        "tags": tf.VarLenFeature(tf.string),
    }
    yield Case("split", lambda n: tf.string_split(x.sentences(n)), *sizes)
    yield Case("join", lambda n: strings.join([x.words(n), x.words(n)], " "), *sizes)
    yield Case("lower", lambda n: strings.lower(x.sentences(n)), *sizes)
    yield Case("substr", lambda n: strings.substr(x.sentences(n), 4, 10), *sizes)
    yield Case("regex_replace", lambda n: strings.regex_replace(x.sentences(n), "[0-9]+", "#"), *sizes)
    yield Case("equal", lambda n: tf.equal(x.words(n), x.words(n)), *sizes)
    yield Case("gather", lambda n: tf.gather(x.words(n), x.ints(n, n)), *sizes)
    yield Case("hash", lambda n: strings.to_hash_bucket_fast(x.words(n), 1000), *sizes)
    yield Case("to_number", lambda n: strings.to_number(x.texts(n, "{}.5".format)), *sizes)
    yield Case("as_string", lambda n: tf.as_string(x.data(n)), *sizes)
    yield Case("table_lookup", lookup, *sizes)
    yield Case("decode_raw", lambda n: tf.decode_raw(x.texts(n, lambda i: b"%08d" % i * 98), tf.uint8), *sizes)
    yield Case("decode_csv", lambda n: tf.decode_csv(x.texts(n, "{0},{0}.5,a{0}".format), [[0], [0.0], [""]]), *sizes)
    yield Case("parse_example", lambda n: tf.parse_example(x.texts(n, example), features), (4,), (1024,))


def sparse(tf: Any, x: Inputs) -> Iterator[Case]:
    sp, sizes = tf.sparse, {"large": (512, 512)}

    def embed(m: int, n: int) -> Any:
        ids = x.sparse(m, n, lambda count: x.ints(n, count, dtype=np.int64))
        return tf.nn.embedding_lookup_sparse(x.data(n, 64), ids, None, combiner="mean")

    yield Case("product", lambda m, n: shaped(sp.sparse_dense_matmul(x.sparse(m, n, x), x(n, 64)), m, 64), **sizes)
    yield Case("embedding", embed, **sizes)
    yield Case("to_dense", lambda m, n: sp.to_dense(x.sparse(m, n)), **sizes)
    yield Case("add", lambda m, n: sp.add(x.sparse(m, n), x.sparse(m, n)), **sizes)
    yield Case("sum_rows", lambda m, n: sp.reduce_sum(x.sparse(m, n), 1), **sizes)
    yield Case("transpose", lambda m, n: sp.transpose(x.sparse(m, n)), **sizes)
    yield Case("concat", lambda m, n: sp.concat(1, [x.sparse(m, n), x.sparse(m, n)]), **sizes)
    yield Case("softmax", lambda m, n: sp.softmax(x.sparse(m, n)).values, **sizes)
    yield Case("fill_empty_rows", lambda m, n: sp.fill_empty_rows(x.sparse(m, n), 0.0), **sizes)


def state(tf: Any, x: Inputs) -> Iterator[Case]:
    train = tf.train

    def dense(optimizer: Callable[..., Any]) -> Callable[..., Any]:
        return lambda m, n: optimizer(0.1).apply_gradients([(x.data(m, n), x.variable(m, n))])

    def by_rows(optimizer: Callable[..., Any]) -> Callable[..., Any]:
        def build(m: int, n: int) -> Any:
            rows = tf.IndexedSlices(x.data(m // 8, n), x.ints(m, m // 8))
            return optimizer(0.1).apply_gradients([(rows, x.variable(m, n))])

        return build

    def through_queue(m: int, n: int) -> Any:
        queue = tf.FIFOQueue(m, tf.float32, [n])
        with tf.control_dependencies([queue.enqueue_many(x.data(m, n))]):
            return queue.dequeue_many(m)

    def through_array(m: int, n: int) -> Any:
        return shaped(tf.TensorArray(tf.float32, m).unstack(x(m, n)).stack(), m, n)

    for name in "GradientDescent", "Adam", "RMSProp", "Ftrl":
        yield Case(name.lower(), dense(getattr(train, f"{name}Optimizer")))
    for name in "Adagrad", "Adam":
        yield Case(f"sparse_{name.lower()}", by_rows(getattr(train, f"{name}Optimizer")), large=(16384, 64))
    yield Case("assign", lambda m, n: x.variable(m, n).assign(x.data(m, n)).op)
    yield Case("queue", through_queue, large=(1024, 256))
    yield Case("tensor_array", through_array, large=(256, 1024))


FAMILIES = (
    elementwise,
    reduction,
    dtypes,
    movement,
    indexing,
    products,
    convolution,
    layers,
    random,
    linalg,
    signal,
    images,
    text,
    sparse,
    state,
)
