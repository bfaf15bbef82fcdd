"""The two inference networks, over whichever framework's layers. Batch norm is folded into the convolutions."""

import numpy as np

EPSILON = 1e-3

# Each block's stride, and whether its shortcut has a convolution.
RESNET50_BLOCKS = [
    (1 if block else stride, block == 0)
    for blocks, stride in [(3, 1), (4, 2), (6, 2), (3, 2)]
    for block in range(blocks)
]


def folded(weights):
    """The (kernel, bias) of each convolution, with kernels as [height, width, inputs of a group, outputs]."""
    for start in range(0, len(weights) - 1, 5):
        kernel, scale, offset, mean, variance = weights[start : start + 5]
        factor = scale / np.sqrt(variance + np.float32(EPSILON))
        yield kernel.reshape(*kernel.shape[:2], -1, len(scale)) * factor, offset - mean * factor


def same_padding(size, window, stride):
    total = max(window - (size % stride or stride), 0)
    return total // 2, total - total // 2


def mobilenet(layers, x):
    """`layers.conv` applies the next convolution and ReLU6, and `layers.classify` the mean and the last product."""
    x = layers.conv(x, 2)
    for stride in (1, 2, 1, 2, 1, 2, 1, 1, 1, 1, 1, 2, 1):
        x = layers.conv(layers.conv(x, stride, depthwise=True))
    return layers.classify(x)


def resnet50(layers, x):
    """`layers.pool` is the 3x3 maximum with stride 2, and `layers.merge` ReLU of the mean of two branches."""
    x = layers.pool(layers.conv(x, 2))
    for stride, projects in RESNET50_BLOCKS:
        y = layers.conv(layers.conv(layers.conv(x, stride)))
        x = layers.merge(y, layers.conv(x, stride) if projects else x)
    return layers.classify(x)
