"""Training steps that need a GPU, in the form of workloads.py. At the size "tiny" a CPU can check them."""

import numpy as np
from more_workloads import bert, large_dense
from workloads import batch_norm, classifier, conv, cross_entropy, dense


def resnet50_train(tf, rng, size="full"):
    batch, side, width = {"full": (256, 224, 64), "tiny": (8, 96, 4)}[size]

    def conv_and_norm(x, taps, channels, stride=1):
        return batch_norm(tf, conv(tf, rng, x, taps, channels, stride))

    def model(x):
        x = tf.nn.max_pool(tf.nn.relu(conv_and_norm(x, 7, width, 2)), [1, 3, 3, 1], [1, 2, 2, 1], "SAME")
        for stage, blocks in enumerate([3, 4, 6, 3]):
            for block in range(blocks):
                channels, stride = width << stage, 2 if stage and not block else 1
                y = tf.nn.relu(conv_and_norm(x, 1, channels, stride))
                y = conv_and_norm(tf.nn.relu(conv_and_norm(y, 3, channels)), 1, 4 * channels)
                x = tf.nn.relu(y + (x if block else conv_and_norm(x, 1, 4 * channels, stride)))
        return dense(tf, rng, tf.reduce_mean(x, [1, 2]), 1000)

    # The first gradients are so large that at a usual rate, two engines' rounding would part them in three steps.
    return classifier(tf, rng, [side, side, 3], [batch] * 2, model, tf.train.MomentumOptimizer(1e-5, 0.9))


def bert_base_train(tf, rng, size="full"):
    """Fine-tunes a classifier of sentences. It has no dropout, whose bits would differ between engines."""
    batch, length, width, vocabulary = {"full": (32, 128, 768, 30522), "tiny": (4, 16, 48, 100)}[size]
    ids, mask = tf.placeholder(tf.int32, [batch, length]), tf.placeholder(tf.int32, [batch, length])
    labels = tf.placeholder(tf.int32, [batch])
    pooled = tf.tanh(large_dense(tf, rng, bert(tf, rng, ids, mask, vocabulary, width)[::length], width))
    loss = cross_entropy(tf, dense(tf, rng, pooled, 2), labels)
    feeds = [
        {
            ids: rng.integers(0, vocabulary, (batch, length), np.int32),
            mask: (np.arange(length) < rng.integers(length // 2, length + 1, (batch, 1))).astype(np.int32),
            labels: rng.integers(0, 2, batch, np.int32),
        }
        for _ in range(2)
    ]
    # Engines add epsilon at different places, so it is too small to matter.
    return loss, tf.train.AdamOptimizer(1e-5, epsilon=1e-12).minimize(loss), feeds


WORKLOADS = [resnet50_train, bert_base_train]
