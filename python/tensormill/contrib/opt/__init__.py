"""`tf.contrib.opt`."""

from tensormill.contrib.opt.adam_variants import LazyAdamOptimizer, NadamOptimizer
from tensormill.contrib.opt.external import ExternalOptimizerInterface, ScipyOptimizerInterface
from tensormill.contrib.opt.moving_average import MovingAverageOptimizer
from tensormill.contrib.opt.weight_decay import (
    AdamWOptimizer,
    DecoupledWeightDecayExtension,
    MomentumWOptimizer,
    extend_with_decoupled_weight_decay,
)

__all__ = [
    "AdamWOptimizer",
    "DecoupledWeightDecayExtension",
    "ExternalOptimizerInterface",
    "LazyAdamOptimizer",
    "MomentumWOptimizer",
    "MovingAverageOptimizer",
    "NadamOptimizer",
    "ScipyOptimizerInterface",
    "extend_with_decoupled_weight_decay",
]
