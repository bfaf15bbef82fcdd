"""Standard image networks, with the variable names of their published checkpoints."""

from tensormill.contrib.slim.nets import resnet_utils, resnet_v1, resnet_v2, vgg
