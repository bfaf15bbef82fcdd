"""The workloads in PyTorch, with its fused ops and optimizers.

A model takes `jit`, which is torch.compile or does nothing. A loss takes `w`, an iterator over the weights in the order
in which workloads.py makes them.
"""

import functools

import numpy as np
import torch
import torch._inductor.compile_fx  # Imported once by the worker, instead of by each compilation.
import torch.nn.functional as F
from peers import cases, frozen_networks

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # A comparison of CPUs hides the GPUs.


def image_format():
    """cuDNN's kernels for channels_last are those for tensor cores, which exact float32 cannot use."""
    return torch.contiguous_format if DEVICE == "cuda" and not torch.backends.cudnn.allow_tf32 else torch.channels_last


def tensor(array):
    """Kernels become [outputs, inputs, height, width]."""
    value = torch.tensor(array, device=DEVICE)
    return value.permute(3, 2, 0, 1).clone(memory_format=image_format()) if value.ndim == 4 else value


def parameters(weights):
    return [torch.nn.Parameter(tensor(weight)) for weight in weights]


def tensors(feeds):
    def convert(array):
        value = torch.from_numpy(array)
        return value.permute(0, 3, 1, 2) if value.ndim == 4 else value if value.is_floating_point() else value.long()

    return [[convert(array) for array in feed] for feed in feeds]


def descend(loss, *optimizers, before_update=lambda: None):
    def step(*feed):
        value = loss(*feed)
        value.backward()
        before_update()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return value.detach()

    return step


def train(loss, optimizer, rate, **options):
    def model(jit, weights, feeds):
        weights = parameters(weights)
        compiled = jit(lambda *feed: loss(iter(weights), *feed))
        return descend(compiled, optimizer(weights, rate, fused=True, **options)), tensors(feeds)

    return model


def dense(w, x):
    kernel, bias = next(w), next(w)
    return torch.addmm(bias, x, kernel)


def conv(x, kernel, bias=None, stride=1, groups=1):
    before, after = frozen_networks.same_padding(x.shape[2], kernel.shape[2], stride)
    if before != after:
        x, before = F.pad(x, (before, after) * 2), 0
    return F.conv2d(x, kernel, bias, stride, before, groups=groups)


def softmax(w, x, labels):
    return F.cross_entropy(dense(w, x), labels)


def mlp(w, x, labels):
    for _ in range(2):
        x = dense(w, x).relu_()
    return F.cross_entropy(dense(w, x), labels)


def lenet(w, x, labels):
    for _ in range(2):
        x = F.max_pool2d(conv(x, next(w), next(w)).relu_(), 2)
    return F.cross_entropy(dense(w, dense(w, x.permute(0, 2, 3, 1).flatten(1)).relu_()), labels)


def conv_and_norm(w, x, stride=1):
    x = conv(x, next(w), stride=stride)
    return F.batch_norm(x, None, None, next(w), next(w), training=True, eps=frozen_networks.EPSILON)


def resnet20(w, x, labels):
    x = conv_and_norm(w, x).relu_()
    for stride in (1, 1, 1, 2, 1, 1, 2, 1, 1):
        y = conv_and_norm(w, conv_and_norm(w, x, stride).relu_())
        x = y.add_(conv(x, next(w), stride=2) if stride == 2 else x).relu_()
    return F.cross_entropy(dense(w, x.mean((2, 3))), labels)


def resnet50(w, x, labels):
    x = F.max_pool2d(conv_and_norm(w, x, 2).relu_(), 3, 2, ceil_mode=True)
    for stride, projects in frozen_networks.RESNET50_BLOCKS:
        y = conv_and_norm(w, conv_and_norm(w, conv_and_norm(w, x, stride).relu_()).relu_())
        x = y.add_(conv_and_norm(w, x, stride) if projects else x).relu_()
    return F.cross_entropy(dense(w, x.mean((2, 3))), labels)


def lstm_train(jit, weights, feeds):
    """nn.LSTM is one library call, which torch.compile leaves alone. Its second bias holds the forget gate's 1."""
    table, kernel, bias, *head = weights
    width = table.shape[1]
    gates = np.arange(4 * width).reshape(4, width)[[0, 2, 1, 3]].ravel()
    lstm = torch.nn.LSTM(width, width, device=DEVICE)
    values = [*np.split(kernel.T[gates], 2, 1), bias[gates], np.repeat(np.float32([0, 1, 0, 0]), width)]
    lstm.load_state_dict({name: tensor(value) for name, value in zip(lstm.state_dict(), values, strict=True)})
    lstm.bias_hh_l0.requires_grad_(False)
    table, *head = parameters([table, *head])
    trained = [table, *head, lstm.weight_ih_l0, lstm.weight_hh_l0, lstm.bias_ih_l0]
    score = jit(lambda outputs, labels: softmax(iter(head), outputs.flatten(0, 1), labels.flatten()))

    def loss(ids):
        return score(lstm(F.embedding(ids[:-1], table))[0], ids[1:])

    clip = functools.partial(torch.nn.utils.clip_grad_norm_, trained, 5.0, foreach=True)
    return descend(loss, torch.optim.Adam(trained, 1e-3, fused=True), before_update=clip), tensors(feeds)


def layer_norm(w, x):
    return F.layer_norm(x, x.shape[1:], next(w), next(w))


def encode(w, x, shape, layers, heads, mask=None):
    for _ in range(layers):
        q, k, v = [dense(w, x).view(*shape, heads, -1).transpose(1, 2) for _ in range(3)]
        x = layer_norm(w, x + dense(w, F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).reshape(x.shape)))
        x = layer_norm(w, x + dense(w, F.gelu(dense(w, x), approximate="tanh")))
    return x


def transformer(w, ids):
    return softmax(w, encode(w, F.embedding(ids.flatten(), next(w)), ids.shape, layers=2, heads=4), ids.flatten())


def bert(w, ids, mask, labels):
    length = ids.shape[1]
    x = layer_norm(w, (F.embedding(ids, next(w)) + next(w)[:length]).flatten(0, 1))
    x = encode(w, x, ids.shape, layers=12, heads=12, mask=-10000 * (1 - mask[:, None, None].float()))
    return softmax(w, dense(w, x[::length]).tanh(), labels)


def deepfm_train(jit, weights, feeds):
    """The lookups, whose gradients are sparse, stay outside the compiled function."""
    tables, layers = parameters(weights[:2]), parameters(weights[2:])

    @jit
    def score(linear, e, clicks):
        w = iter(layers)
        pairs = 0.5 * (e.sum(1).square() - e.square().sum(1)).sum(1)
        deep = dense(w, dense(w, dense(w, e.flatten(1)).relu_()).relu_())
        return F.binary_cross_entropy_with_logits(linear.sum((1, 2)) + pairs + deep[:, 0], clicks)

    def loss(ids, clicks):
        return score(*(F.embedding(ids, table, sparse=True) for table in tables), clicks)

    adagrad = functools.partial(torch.optim.Adagrad, lr=0.01, initial_accumulator_value=0.1)
    fastest = {"fused": True} if DEVICE == "cpu" else {"foreach": True}  # Only the CPU has a fused Adagrad.
    return descend(loss, adagrad(tables), adagrad(layers, **fastest)), tensors(feeds)


class SparseProduct(torch.autograd.Function):
    """Takes the transpose ready made, which the built-in gradient would convert to CSR in every step."""

    @staticmethod
    def forward(context, matrix, transposed, x):
        context.transposed = transposed
        return matrix @ x

    @staticmethod
    def backward(context, gradient):
        return None, None, context.transposed @ gradient


def gcn_train(jit, weights, feeds):
    """torch.compile takes no sparse tensors, so it gets the loss alone."""
    (first, second), labels = parameters(weights[:2]), tensor(weights[2]).long()
    score = jit(lambda logits: F.cross_entropy(logits, labels))

    def loss(adjacency, x):
        h = SparseProduct.apply(*adjacency, SparseProduct.apply(*x, first)).relu_()
        return score(SparseProduct.apply(*adjacency, h @ second))

    def compressed(indices, values, shape):
        matrix = torch.sparse_coo_tensor(indices.T, values, shape)
        pair = matrix.to_sparse_csr(), matrix.T.to_sparse_csr()
        return [
            torch.sparse_csr_tensor(m.crow_indices().int(), m.col_indices().int(), m.values(), m.shape) for m in pair
        ]

    optimizer = torch.optim.Adam([first, second], 0.01, fused=True)
    return descend(loss, optimizer), [[compressed(*matrix) for matrix in feed] for feed in feeds]


def pinn(w, x, t):
    """With torch.func, since torch.compile cannot differentiate torch.autograd.grad."""
    weights = list(w)

    def network(x, t):
        w, u = iter(weights), torch.cat([x, t], 1)
        for _ in range(8):
            u = dense(w, u).tanh()
        u = dense(w, u)
        return u.sum(), u

    def slopes(x):
        (u_x, u_t), u = torch.func.grad(network, (0, 1), has_aux=True)(x, t)
        return u_x.sum(), (u, u_x, u_t)

    u_xx, (u, u_x, u_t) = torch.func.grad(slopes, has_aux=True)(x)
    return (u_t + u * u_x - 0.01 / np.pi * u_xx).square().mean() + (u + torch.sin(np.pi * x)).square().mean()


class Layers:
    def __init__(self, weights):
        self.weights = iter(weights)

    def conv(self, x, stride=1, depthwise=False):
        x = conv(x, next(self.weights), next(self.weights), stride, x.shape[1] if depthwise else 1)
        return F.relu6(x, inplace=True)

    def pool(self, x):
        return F.max_pool2d(x, 3, 2, ceil_mode=True)

    def merge(self, x, y):
        return x.add_(y).mul_(0.5).relu_()

    def classify(self, x):
        return x.mean((2, 3)) @ next(self.weights)


def infer(network):
    def model(jit, weights, feeds):
        torch.set_grad_enabled(False)
        torch._inductor.config.freezing = True  # Packs the weights once, and fuses activations into oneDNN's calls.
        weights = parameters([*(array for pair in frozen_networks.folded(weights) for array in pair), weights[-1]])
        return jit(lambda x: network(Layers(weights), x)), tensors(feeds)

    return model


def wave_equation(jit, weights, feeds):
    height, speed = map(tensor, weights)
    for state in (height, speed):
        torch._dynamo.mark_static_address(state)  # Or a CUDA graph could not update it.

    def step():
        u = F.pad(height, (1, 1, 1, 1))
        speed.add_(u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * height - 0.04 * speed, alpha=0.03)
        return height.add_(speed, alpha=0.03).square().mean()

    return jit(step), feeds


MODELS = {
    "softmax_train": train(softmax, torch.optim.SGD, 0.01),
    "mlp_train": train(mlp, torch.optim.Adam, 1e-4),
    "mlp_changing_batch": train(mlp, torch.optim.Adam, 1e-4),
    "lenet_train": train(lenet, torch.optim.Adam, 1e-5),
    "resnet20_train": train(resnet20, torch.optim.SGD, 1e-3, momentum=0.9),
    "lstm_train": lstm_train,
    "transformer_train": train(transformer, torch.optim.Adam, 1e-4),
    "deepfm_train": deepfm_train,
    "gcn_train": gcn_train,
    "pinn_train": train(pinn, torch.optim.Adam, 1e-4),
    "mobilenet_infer": infer(frozen_networks.mobilenet),
    "resnet50_infer": infer(frozen_networks.resnet50),
    "wave_equation": wave_equation,
    "resnet50_train": train(resnet50, torch.optim.SGD, 1e-5, momentum=0.9),
    "bert_base_train": train(bert, torch.optim.Adam, 1e-5, eps=1e-12),
}


def uploaded(value, images):
    if isinstance(value, (list, tuple)):
        return [uploaded(item, images) for item in value]
    value = value.to(DEVICE, non_blocking=True)
    return value.contiguous(memory_format=images) if value.ndim == 4 else value


def run_with(jit, job, begin_step=cases.do_nothing):
    if not job.gpu:
        return cases.run_peer(functools.partial(MODELS[job.name], jit), job)
    if DEVICE != "cuda":
        raise RuntimeError("PyTorch finds no GPU")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = job.tf32
    torch.backends.cudnn.benchmark = True
    images = image_format()

    def model(weights, feeds):
        step, feeds = MODELS[job.name](jit, weights, feeds)

        def step_from_host(*feed):
            begin_step()
            return step(*uploaded(feed, images)).cpu()

        return step_from_host, feeds

    return cases.run_peer(model, job, torch.cuda.synchronize)


def run(job):
    def leave_eager(function):
        job.compiled()
        return function

    return run_with(leave_eager, job)


def compiler(job, mode=None):
    if job.is_greedy:
        # Both passes are then compiled before the first runs, and the turn is awaited in between.
        torch._functorch.config.force_non_lazy_backward_lowering = True
        torch._dynamo.on_compile_end(lambda *_: job.compiled())
    return functools.partial(torch.compile, mode=mode)


def run_compiled(job):
    return run_with(compiler(job), job)


def run_recorded(job):
    """With CUDA graphs."""
    return run_with(compiler(job, "reduce-overhead"), job, torch.compiler.cudagraph_mark_step_begin)
