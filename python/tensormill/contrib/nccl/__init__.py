"""Reductions between the devices of one process."""

from tensormill.ops.all_reduce import all_max, all_min, all_prod, all_sum, broadcast, reduce_sum
