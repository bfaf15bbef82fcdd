"""JAX's CPU client in a process of its own, as the compiler that takes exported StableHLO."""

import os

import numpy as np

from tensorflow_peer import peer_process
from tensormill import _core


def run_here(text, calls):
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    from jax.extend.backend import get_backend, get_compile_options

    jax.config.update("jax_enable_x64", True)
    backend = get_backend()
    executable = backend.compile_and_load(text, backend.devices()[:1], get_compile_options(1, 1))
    return [[np.asarray(y) for y in executable.execute([jax.device_put(x) for x in call])] for call in calls]


def in_jax(text, *calls):
    """The results for each list of arguments."""
    return peer_process("jax").submit(run_here, text, calls).result()


def exported(session, fetches, feeds):
    """The text of a step, and the names of its arguments and results."""
    arguments = [(x.op.name, x, np.shape(value)) for x, value in feeds.items()]
    text, *ports = _core.export_stablehlo(session._core, arguments, [], [(y.name, y) for y in fetches])
    return text.decode(), *([name for name, _, _ in each] for each in ports)
