"""Programs of other kinds and sizes than those of workloads.py, in the same form: `compare.py --file` takes them."""

import numpy as np
from workloads import F32, batch_norm, conv, cross_entropy, dense, layer_norm, weight


def large_weight(tf, rng, rows, columns, period=65521):
    """Repeats a prime number of random values, which keeps hundreds of megabytes of constants out of the graph."""
    values = rng.standard_normal(period, F32) * F32(0.02)
    repeated = tf.tile(values, [rows * columns // period + 1])
    return tf.Variable(tf.reshape(repeated[: rows * columns], [rows, columns]))


def bias(tf, x):
    return tf.nn.bias_add(x, tf.Variable(np.zeros(int(x.shape[-1]), F32)))


def deconv(tf, rng, x, size, channels):
    batch, height, width, depth = x.shape.as_list()
    kernel = weight(tf, rng, size, size, channels, depth)
    return tf.nn.conv2d_transpose(x, kernel, [batch, 2 * height, 2 * width, channels], [1, 2, 2, 1], "SAME")


def dcgan_train(tf, rng, batch=32):
    noise, real = tf.placeholder(tf.float32, [batch, 100]), tf.placeholder(tf.float32, [batch, 32, 32, 3])
    x = tf.reshape(tf.matmul(noise, weight(tf, rng, 100, 4 * 4 * 128)), [batch, 4, 4, 128])
    for channels in (64, 32, 3):
        x = deconv(tf, rng, tf.nn.relu(batch_norm(tf, x)), 5, channels)
    fake, generator = tf.tanh(x), tf.trainable_variables()

    kernels = [weight(tf, rng, 5, 5, depth, channels) for depth, channels in [(3, 32), (32, 64), (64, 128)]]
    norms = [(tf.Variable(np.ones(channels, F32)), tf.Variable(np.zeros(channels, F32))) for channels in (64, 128)]
    verdict = weight(tf, rng, 4 * 4 * 128, 1)
    discriminator = tf.trainable_variables()[len(generator) :]

    def discriminate(x):
        for kernel, norm in zip(kernels, [None, *norms], strict=True):
            x = tf.nn.conv2d(x, kernel, [1, 2, 2, 1], "SAME")
            x = tf.nn.leaky_relu(tf.nn.fused_batch_norm(x, *norm)[0] if norm else x)
        return tf.matmul(tf.reshape(x, [batch, -1]), verdict)

    def mistake(logits, label):
        return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(logits=logits, labels=tf.fill([batch, 1], label)))

    on_fake = discriminate(fake)
    discriminator_loss = mistake(discriminate(real), 1.0) + mistake(on_fake, 0.0)
    generator_loss = mistake(on_fake, 1.0)
    # Both players move at once, so neither may change its weights before the other has its gradients.
    gradients = tf.tuple(tf.gradients(discriminator_loss, discriminator) + tf.gradients(generator_loss, generator))
    update = tf.train.AdamOptimizer(2e-5, 0.5).apply_gradients(zip(gradients, discriminator + generator, strict=True))
    feeds = [
        {noise: rng.standard_normal((batch, 100), F32), real: rng.random((batch, 32, 32, 3), F32)} for _ in range(4)
    ]
    return discriminator_loss + generator_loss, update, feeds


def unet_train(tf, rng, batch=2, size=128):
    image, mask = tf.placeholder(tf.float32, [batch, size, size, 3]), tf.placeholder(tf.int32, [batch, size, size])

    def block(x, channels):
        for _ in range(2):
            x = tf.nn.relu(bias(tf, conv(tf, rng, x, 3, channels)))
        return x

    x, skips = image, []
    for channels in (16, 32, 64):
        skips.append(block(x, channels))
        x = tf.nn.max_pool(skips[-1], [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    x = block(x, 128)
    for channels in (64, 32, 16):
        x = block(tf.concat([skips.pop(), bias(tf, deconv(tf, rng, x, 2, channels))], 3), channels)
    loss = cross_entropy(tf, bias(tf, conv(tf, rng, x, 1, 4)), mask)
    pictures = [rng.random((batch, size, size, 3), F32) for _ in range(2)]
    feeds = [{image: picture, mask: (4 * picture[..., 0]).astype(np.int32)} for picture in pictures]
    return loss, tf.train.AdamOptimizer(1e-4).minimize(loss), feeds


def gru(tf, rng, depth, width):
    gates, candidate = weight(tf, rng, depth + width, 2 * width), weight(tf, rng, depth + width, width)
    gates_bias, candidate_bias = tf.Variable(np.ones(2 * width, F32)), tf.Variable(np.zeros(width, F32))

    def cell(state, x):
        reset, keep = tf.split(tf.sigmoid(tf.matmul(tf.concat([x, state], 1), gates) + gates_bias), 2, 1)
        new = tf.tanh(tf.matmul(tf.concat([x, reset * state], 1), candidate) + candidate_bias)
        return keep * state + (1 - keep) * new

    return cell


def seq2seq_train(tf, rng, batch=32, width=128, vocabulary=2000):
    """GRUs with additive attention, on padded time-major batches whose lengths change from step to step."""
    source, target = tf.placeholder(tf.int32, [None, batch]), tf.placeholder(tf.int32, [None, batch])
    source_lengths, target_lengths = tf.placeholder(tf.int32, [batch]), tf.placeholder(tf.int32, [batch])
    encoder, decoder = gru(tf, rng, width, width), gru(tf, rng, 2 * width, width)
    words = tf.nn.embedding_lookup(weight(tf, rng, vocabulary, width), source)
    memory = tf.transpose(tf.scan(encoder, words, tf.zeros([batch, width])), [1, 0, 2])
    keys = tf.tensordot(memory, weight(tf, rng, width, width), 1)
    padding = -1e9 * (1 - tf.sequence_mask(source_lengths, tf.shape(source)[0], tf.float32))
    query, relevance = weight(tf, rng, width, width), weight(tf, rng, width, 1)[:, 0]

    def attend_and_decode(state, word):
        scores = tf.reduce_sum(relevance * tf.tanh(keys + tf.matmul(state, query)[:, None]), 2)
        context = tf.matmul(tf.nn.softmax(scores + padding)[:, None], memory)[:, 0]
        return decoder(state, tf.concat([word, context], 1))

    summary = tf.gather_nd(memory, tf.stack([tf.range(batch), source_lengths - 1], 1))
    outputs = tf.scan(
        attend_and_decode, tf.nn.embedding_lookup(weight(tf, rng, vocabulary, width), target[:-1]), summary
    )
    logits = dense(tf, rng, tf.reshape(outputs, [-1, width]), vocabulary)
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(logits=logits, labels=tf.reshape(target[1:], [-1]))
    counted = tf.reshape(tf.transpose(tf.sequence_mask(target_lengths, tf.shape(target)[0] - 1, tf.float32)), [-1])
    loss = tf.reduce_sum(losses * counted) / tf.reduce_sum(counted)
    variables = tf.trainable_variables()
    gradients, _ = tf.clip_by_global_norm(tf.gradients(loss, variables), 5.0)
    # Long and short batches alternate, so that any few steps in a row do about the same work.
    feeds = [
        {
            source: rng.integers(0, vocabulary, (read, batch), np.int32),
            target: rng.integers(0, vocabulary, (written + 1, batch), np.int32),
            source_lengths: rng.integers(read // 2, read + 1, batch, np.int32),
            target_lengths: rng.integers(written // 2, written + 1, batch, np.int32),
        }
        for read, written in [(20 + sign * n, 20 + sign * (n // 2)) for n in (1, 4, 7, 10) for sign in (1, -1)]
    ]
    return loss, tf.train.AdamOptimizer(1e-3).apply_gradients(zip(gradients, variables, strict=True)), feeds


def word2vec_train(tf, rng, batch=128, vocabulary=50_000, width=128, negatives=64):
    """Skip-gram with noise-contrastive estimation. The negative words are fed, so that every engine draws the same."""
    words, contexts = tf.placeholder(tf.int64, [batch]), tf.placeholder(tf.int64, [batch, 1])
    sampled = tf.placeholder(tf.int64, [negatives])

    def expected_count(ids):
        rank = tf.cast(ids, tf.float32)
        return negatives * tf.log((rank + 2) / (rank + 1)) / np.log(vocabulary + 1)

    embedded = tf.nn.embedding_lookup(large_weight(tf, rng, vocabulary, width), words)
    weights, biases = large_weight(tf, rng, vocabulary, width), tf.Variable(np.zeros(vocabulary, F32))
    samples = (sampled, expected_count(contexts), expected_count(sampled))
    loss = tf.reduce_mean(tf.nn.nce_loss(weights, biases, contexts, embedded, negatives, vocabulary, 1, samples))

    def draw(*shape):
        return (vocabulary ** rng.random(shape)).astype(np.int64) - 1

    feeds = [{words: draw(batch), contexts: draw(batch, 1), sampled: draw(negatives)} for _ in range(64)]
    return loss, tf.train.GradientDescentOptimizer(1.0).minimize(loss), feeds


def policy_infer(tf, rng, actions=6):
    """An Atari actor-critic choosing one action: the probabilities and the value for a stack of four frames."""
    frames = tf.placeholder(tf.uint8, [None, 84, 84, 4])
    x = tf.cast(frames, tf.float32) / 255
    for size, channels, stride in [(8, 32, 4), (4, 64, 2), (3, 64, 1)]:
        kernel = weight(tf, rng, size, size, int(x.shape[-1]), channels)
        x = tf.nn.relu(bias(tf, tf.nn.conv2d(x, kernel, [1, stride, stride, 1], "VALID")))
    x = tf.nn.relu(dense(tf, rng, tf.reshape(x, [-1, 7 * 7 * 64]), 512))
    result = tf.concat([tf.nn.softmax(dense(tf, rng, x, actions)), dense(tf, rng, x, 1)], 1)
    return result, None, [{frames: rng.integers(0, 256, (1, 84, 84, 4), np.uint8)} for _ in range(4)]


def gelu(tf, x):
    return 0.5 * x * (1 + tf.tanh(0.7978845608 * (x + 0.044715 * tf.pow(x, 3))))


def gpt2_decode(tf, rng, tokens=4, layers=12, width=768, heads=12, vocabulary=50257):
    """GPT-2 (small) continuing a prompt greedily, in a loop that appends to the keys and values of earlier tokens."""
    cache_shape = [layers, 2, heads, None, width // heads]
    first_token, prompt_cache = tf.placeholder(tf.int32, [1]), tf.placeholder(tf.float32, cache_shape)
    words, positions = large_weight(tf, rng, vocabulary, width), large_weight(tf, rng, 1024, width)

    # A loop's body cannot make variables, so these make them first, and return the function that uses them.
    def linear(depth, units):
        kernel, offset = large_weight(tf, rng, depth, units), tf.Variable(np.zeros(units, F32))
        return lambda x: tf.matmul(x, kernel) + offset

    def norm():
        scale, offset = tf.Variable(np.ones(width, F32)), tf.Variable(np.zeros(width, F32))

        def normalize(x):
            centered = x - tf.reduce_mean(x, -1, keepdims=True)
            return centered * tf.rsqrt(tf.reduce_mean(tf.square(centered), -1, keepdims=True) + 1e-5) * scale + offset

        return normalize

    def block():
        attention_norm, project, mix = norm(), linear(width, 3 * width), linear(width, width)
        mlp_norm, expand, contract = norm(), linear(width, 4 * width), linear(4 * width, width)

        def apply(x, past):
            q, k, v = (tf.reshape(t, [heads, 1, width // heads]) for t in tf.split(project(attention_norm(x)), 3, 1))
            keys, values = (tf.concat([old, new], 1) for old, new in zip(tf.unstack(past), (k, v), strict=True))
            attention = tf.nn.softmax(tf.matmul(q, keys, transpose_b=True) * (heads / width) ** 0.5)
            x += mix(tf.reshape(tf.matmul(attention, values), [1, width]))
            return x + contract(gelu(tf, expand(mlp_norm(x)))), tf.stack([k, v])

        return apply

    blocks, final_norm = [block() for _ in range(layers)], norm()

    def next_token(token, cache, _):
        x, presents = tf.gather(words, token) + tf.gather(positions, tf.shape(cache)[3:4]), []
        for apply, past in zip(blocks, tf.unstack(cache), strict=True):
            x, present = apply(x, past)
            presents.append(present)
        logits = tf.matmul(final_norm(x), words, transpose_b=True)
        return tf.argmax(logits, 1, output_type=tf.int32), tf.concat([cache, tf.stack(presents)], 3), logits

    start = (first_token, prompt_cache, tf.zeros([1, vocabulary]))
    *_, logits = tf.while_loop(lambda *_: True, next_token, start, back_prop=False, maximum_iterations=tokens)
    feeds = [
        {first_token: rng.integers(0, vocabulary, 1), prompt_cache: rng.standard_normal((layers, 2, heads, n, 64), F32)}
        for n in (60, 64, 68)
    ]
    return logits, None, feeds


def large_dense(tf, rng, x, units):
    return bias(tf, tf.matmul(x, large_weight(tf, rng, int(x.shape[-1]), units)))


def bert(tf, rng, ids, mask, vocabulary, width=768, layers=12, heads=12):
    """The encoder's result, with a row for each token."""
    batch, length = ids.shape.as_list()
    x = tf.gather(large_weight(tf, rng, vocabulary, width), ids) + large_weight(tf, rng, 512, width)[:length]
    x = layer_norm(tf, tf.reshape(x, [-1, width]))
    padding = -10000 * (1 - tf.cast(mask, tf.float32)[:, None, None])

    def linear(x, units):
        return large_dense(tf, rng, x, units)

    def by_head(t):
        return tf.transpose(tf.reshape(t, [batch, length, heads, -1]), [0, 2, 1, 3])

    for _ in range(layers):
        q, k, v = (by_head(linear(x, width)) for _ in range(3))
        attention = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * (heads / width) ** 0.5 + padding)
        mixed = tf.reshape(tf.transpose(tf.matmul(attention, v), [0, 2, 1, 3]), [-1, width])
        x = layer_norm(tf, x + linear(mixed, width))
        x = layer_norm(tf, x + linear(gelu(tf, linear(x, 4 * width)), width))
    return x


def bert_base_infer(tf, rng, length=128, width=768, vocabulary=30522):
    ids, mask = tf.placeholder(tf.int32, [1, length]), tf.placeholder(tf.int32, [1, length])
    x = bert(tf, rng, ids, mask, vocabulary, width)
    feeds = [{ids: rng.integers(0, vocabulary, (1, length)), mask: [np.arange(length) < n]} for n in (128, 90, 57)]
    return tf.tanh(large_dense(tf, rng, x[:1], width)), None, feeds


def conjugate_gradients(tf, rng, size=128):
    """Solves a screened Poisson equation on a grid in float64, until the residual has fallen by a factor of 1e8."""
    sources = tf.placeholder(tf.float64, [size, size])

    def operator(u):
        p = tf.pad(u, [[1, 1], [1, 1]])
        return 4.05 * u - p[2:, 1:-1] - p[:-2, 1:-1] - p[1:-1, 2:] - p[1:-1, :-2]

    def iterate(x, residual, direction, error):
        image = operator(direction)
        step = error / tf.reduce_sum(direction * image)
        residual -= step * image
        new_error = tf.reduce_sum(tf.square(residual))
        return x + step * direction, residual, residual + new_error / error * direction, new_error

    first_error = tf.reduce_sum(tf.square(sources))
    start = (tf.zeros_like(sources), sources, sources, first_error)
    solution, *_ = tf.while_loop(lambda *state: state[-1] > 1e-16 * first_error, iterate, start, back_prop=False)
    return solution, None, [{sources: rng.standard_normal((size, size))} for _ in range(4)]


WORKLOADS = [
    dcgan_train,
    unet_train,
    seq2seq_train,
    word2vec_train,
    policy_infer,
    gpt2_decode,
    bert_base_infer,
    conjugate_gradients,
]
