"""The workloads in JAX and Optax. A step is one jitted function that donates its state.

A loss takes `w`, an iterator over the weights in the order in which workloads.py makes them.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from peers import cases, frozen_networks


def stateful(advance, state):
    """The step that keeps the state of `advance(state, *feed) -> (state, result)`."""
    advance, state = jax.jit(advance, donate_argnums=0), jax.tree.map(jnp.array, state)

    def step(*feed):
        nonlocal state
        state, result = advance(state, *feed)
        return result

    step.compile = lambda *feed: advance.lower(state, *feed).compile()
    return step


def train(loss, optimizer):
    def advance(state, *feed):
        weights, slots = state
        value, gradients = jax.value_and_grad(lambda weights: loss(iter(weights), *feed))(weights)
        updates, slots = optimizer.update(gradients, slots)
        return (optax.apply_updates(weights, updates), slots), value

    return lambda weights, feeds: (stateful(advance, (weights, optimizer.init(weights))), feeds)


def dense(w, x):
    return x @ next(w) + next(w)


def conv(x, kernel, stride=1, groups=1):
    layouts = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", None, None, layouts, groups)


def max_pool(x, size):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), "SAME")


def normalize(w, x, axes, epsilon):
    return jax.nn.standardize(x, axes, epsilon=epsilon) * next(w) + next(w)


def cross_entropy(logits, labels, counted=None):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(where=counted)


def softmax(w, x, labels):
    return cross_entropy(dense(w, x), labels)


def mlp(w, x, labels, counted=None):
    for _ in range(2):
        x = jax.nn.relu(dense(w, x))
    return cross_entropy(dense(w, x), labels, counted)


def mlp_changing_batch(weights, feeds, bucket=16):
    """Every new shape costs a compilation, so batches are padded beforehand, and masked."""

    def padded(x, labels):
        extra = -len(x) % bucket
        return np.pad(x, [(0, extra), (0, 0)]), np.pad(labels, (0, extra)), np.arange(len(x) + extra) < len(x)

    return train(mlp, optax.adam(1e-4))(weights, [padded(*feed) for feed in feeds])


def lenet(w, x, labels):
    for _ in range(2):
        x = max_pool(jax.nn.relu(conv(x, next(w)) + next(w)), 2)
    return cross_entropy(dense(w, jax.nn.relu(dense(w, x.reshape(len(x), -1)))), labels)


def conv_and_norm(w, x, stride=1):
    return normalize(w, conv(x, next(w), stride), (0, 1, 2), frozen_networks.EPSILON)


def resnet20(w, x, labels):
    x = jax.nn.relu(conv_and_norm(w, x))
    for stride in (1, 1, 1, 2, 1, 1, 2, 1, 1):
        y = conv_and_norm(w, jax.nn.relu(conv_and_norm(w, x, stride)))
        x = jax.nn.relu(y + (conv(x, next(w), 2) if stride == 2 else x))
    return cross_entropy(dense(w, x.mean((1, 2))), labels)


def resnet50(w, x, labels):
    x = max_pool(jax.nn.relu(conv_and_norm(w, x, 2)), 3)
    for stride, projects in frozen_networks.RESNET50_BLOCKS:
        y = conv_and_norm(w, jax.nn.relu(conv_and_norm(w, jax.nn.relu(conv_and_norm(w, x, stride)))))
        x = jax.nn.relu(y + (conv_and_norm(w, x, stride) if projects else x))
    return cross_entropy(dense(w, x.mean((1, 2))), labels)


def lstm(w, ids):
    inputs = next(w)[ids[:-1]]
    from_input, from_state = jnp.split(next(w), 2)

    def cell(state, projected):
        i, j, f, o = jnp.split(projected + state[1] @ from_state, 4, 1)
        c = state[0] * jax.nn.sigmoid(f + 1) + jax.nn.sigmoid(i) * jnp.tanh(j)
        h = jnp.tanh(c) * jax.nn.sigmoid(o)
        return (c, h), h

    _, outputs = lax.scan(cell, (jnp.zeros_like(inputs[0]),) * 2, inputs @ from_input + next(w))
    return cross_entropy(dense(w, outputs), ids[1:])


def encode(w, x, shape, layers, heads, mask=None):
    for _ in range(layers):
        q, k, v = (dense(w, x).reshape(*shape, heads, -1) for _ in range(3))
        x = normalize(w, x + dense(w, jax.nn.dot_product_attention(q, k, v, mask=mask).reshape(x.shape)), -1, 1e-5)
        x = normalize(w, x + dense(w, jax.nn.gelu(dense(w, x))), -1, 1e-5)
    return x


def transformer(w, ids):
    return softmax(w, encode(w, next(w)[ids.ravel()], ids.shape, layers=2, heads=4), ids.ravel())


def bert(w, ids, mask, labels):
    length = ids.shape[1]
    x = normalize(w, (next(w)[ids] + next(w)[:length]).reshape(ids.size, -1), -1, 1e-5)
    x = encode(w, x, ids.shape, layers=12, heads=12, mask=mask[:, None, None] != 0)
    return softmax(w, jnp.tanh(dense(w, x[::length])), labels)


def deepfm_train(weights, feeds, rate=0.01, bucket=1024):
    """Optax has no sparse update, so Adagrad is written out for the distinct rows of a batch, which NumPy finds."""
    optimizer = optax.adagrad(rate, eps=0)

    def loss(rows, layers, places, clicks):
        w, (linear, e) = iter(layers), (values[places] for values in rows)
        pairs = 0.5 * (e.sum(1) ** 2 - (e**2).sum(1)).sum(1)
        deep = dense(w, jax.nn.relu(dense(w, jax.nn.relu(dense(w, e.reshape(len(e), -1))))))
        return optax.sigmoid_binary_cross_entropy(linear.sum((1, 2)) + pairs + deep[:, 0], clicks).mean()

    def advance(state, ids, *feed):
        tables, squares, layers, slots = state
        value, (sparse, gradients) = jax.value_and_grad(loss, (0, 1))([table[ids] for table in tables], layers, *feed)
        squares = [total.at[ids].add(g**2) for total, g in zip(squares, sparse, strict=True)]
        steps = [-rate * g * lax.rsqrt(total[ids]) for total, g in zip(squares, sparse, strict=True)]
        tables = [table.at[ids].add(step) for table, step in zip(tables, steps, strict=True)]
        updates, slots = optimizer.update(gradients, slots)
        return (tables, squares, optax.apply_updates(layers, updates), slots), value

    tables, layers = weights[:2], weights[2:]
    step_rows = stateful(advance, (tables, [np.full_like(t, 0.1) for t in tables], layers, optimizer.init(layers)))

    def step(ids, clicks):
        distinct, places = np.unique(ids, return_inverse=True)
        return step_rows(np.pad(distinct, (0, -len(distinct) % bucket)), places.reshape(ids.shape), clicks)

    return step, feeds


def gcn_train(weights, feeds):
    *weights, labels = weights

    def product(rows, columns, values, x):
        return jax.ops.segment_sum(values[:, None] * x[columns], rows, len(labels), indices_are_sorted=True)

    def loss(w, adjacency, x):
        h = jax.nn.relu(product(*adjacency, product(*x, next(w))))
        return cross_entropy(product(*adjacency, h @ next(w)), labels)

    feeds = [[(*indices.T.astype(np.int32, "C"), values) for indices, values, _ in feed] for feed in feeds]
    if jax.default_backend() == "cpu":  # A GPU is fed from the host in every step.
        feeds = jax.device_put(feeds)
    return train(loss, optax.adam(0.01))(weights, feeds)


def pinn(w, x, t):
    weights = list(w)

    def network(x, t):
        w, u = iter(weights), jnp.concatenate([x, t], 1)
        for _ in range(8):
            u = jnp.tanh(dense(w, u))
        return dense(w, u)

    def slope(function, at):
        return jax.jvp(function, (at,), (jnp.ones_like(at),))

    (u, u_x), (_, u_xx) = slope(lambda x: slope(lambda x: network(x, t), x), x)
    _, u_t = slope(lambda t: network(x, t), t)
    return jnp.mean((u_t + u * u_x - 0.01 / np.pi * u_xx) ** 2) + jnp.mean((u + jnp.sin(np.pi * x)) ** 2)


class Layers:
    def __init__(self, convolutions, head):
        self.convolutions, self.head = iter(convolutions), head

    def conv(self, x, stride=1, depthwise=False):
        kernel, bias = next(self.convolutions)
        return jax.nn.relu6((self.depthwise if depthwise else conv)(x, kernel, stride) + bias)

    def depthwise(self, x, kernel, stride):
        """As shifted products, which XLA can fuse into one loop with the bias and the activation."""
        size, padding = x.shape[1], frozen_networks.same_padding(x.shape[1], 3, stride)
        x = jnp.pad(x, [(0, 0), padding, padding, (0, 0)])
        reach = size - stride + 1
        return sum(x[:, i : i + reach : stride, j : j + reach : stride] * kernel[i, j] for i, j in np.ndindex(3, 3))

    def pool(self, x):
        return max_pool(x, 3)

    def merge(self, x, y):
        return jax.nn.relu((x + y) * 0.5)

    def classify(self, x):
        return x.mean((1, 2)) @ self.head


def infer(network):
    def model(weights, feeds):
        step = jax.jit(lambda weights, x: network(Layers(*weights), x))
        return functools.partial(step, jax.device_put((list(frozen_networks.folded(weights)), weights[-1]))), feeds

    return model


def wave_equation(weights, feeds):
    def advance(state):
        height, speed = state
        u = jnp.pad(height, 1)
        speed += 0.03 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * height - 0.04 * speed)
        height += 0.03 * speed
        return [height, speed], jnp.mean(height**2)

    return stateful(advance, weights), feeds


MODELS = {
    "softmax_train": train(softmax, optax.sgd(0.01)),
    "mlp_train": train(mlp, optax.adam(1e-4)),
    "mlp_changing_batch": mlp_changing_batch,
    "lenet_train": train(lenet, optax.adam(1e-5)),
    "resnet20_train": train(resnet20, optax.sgd(1e-3, 0.9)),
    "lstm_train": train(lstm, optax.chain(optax.clip_by_global_norm(5.0), optax.adam(1e-3))),
    "transformer_train": train(transformer, optax.adam(1e-4)),
    "deepfm_train": deepfm_train,
    "gcn_train": gcn_train,
    "pinn_train": train(pinn, optax.adam(1e-4)),
    "mobilenet_infer": infer(frozen_networks.mobilenet),
    "resnet50_infer": infer(frozen_networks.resnet50),
    "wave_equation": wave_equation,
    "resnet50_train": train(resnet50, optax.sgd(1e-5, 0.9)),
    "bert_base_train": train(bert, optax.adam(1e-5, eps=1e-12)),
}


def run(job):
    """A step's outputs are ready together, so the device is idle once the result has been read."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Every result is read at once.
    if job.gpu:
        jax.config.update("jax_default_matmul_precision", "tensorfloat32" if job.tf32 else "highest")
        if jax.default_backend() != "gpu":
            raise RuntimeError("JAX finds no GPU")

    def model(weights, feeds):
        step, feeds = MODELS[job.name](weights, feeds)
        if job.is_greedy:
            step.compile(*feeds[0])
            job.compiled()
        return step, feeds

    return cases.run_peer(model, job)
