"""Tensormill: TensorFlow 1.15's API on a compiling engine.

Each module below publishes its own names with `framework.exports.export`.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...

else:  # To a type checker these would make the whole package one cycle.
    import tensormill.client.session
    import tensormill.compat
    import tensormill.errors
    import tensormill.files.gfile
    import tensormill.files.records
    import tensormill.framework.importer
    import tensormill.framework.indexed_slices
    import tensormill.framework.op_library
    import tensormill.framework.tensor_spec
    import tensormill.image.boxes
    import tensormill.image.codecs
    import tensormill.image.geometry
    import tensormill.image.glimpses
    import tensormill.image.measures
    import tensormill.launcher
    import tensormill.layers.normalization
    import tensormill.layers.windows
    import tensormill.models
    import tensormill.ops.accumulators
    import tensormill.ops.array
    import tensormill.ops.assign
    import tensormill.ops.blocks
    import tensormill.ops.candidates
    import tensormill.ops.checks
    import tensormill.ops.complex_numbers
    import tensormill.ops.control_flow
    import tensormill.ops.convolutions
    import tensormill.ops.critical_section
    import tensormill.ops.ctc
    import tensormill.ops.custom_gradient
    import tensormill.ops.diagonals
    import tensormill.ops.einsum
    import tensormill.ops.embeddings
    import tensormill.ops.files
    import tensormill.ops.fourier
    import tensormill.ops.functional
    import tensormill.ops.gradient_tape
    import tensormill.ops.gradients
    import tensormill.ops.grids
    import tensormill.ops.linalg
    import tensormill.ops.lookup
    import tensormill.ops.losses
    import tensormill.ops.math
    import tensormill.ops.nn
    import tensormill.ops.normalization
    import tensormill.ops.norms
    import tensormill.ops.numerics
    import tensormill.ops.operators
    import tensormill.ops.parsing
    import tensormill.ops.pooling
    import tensormill.ops.printing
    import tensormill.ops.py_func
    import tensormill.ops.quantization
    import tensormill.ops.queues
    import tensormill.ops.random
    import tensormill.ops.readers
    import tensormill.ops.reductions
    import tensormill.ops.segments
    import tensormill.ops.sets
    import tensormill.ops.signal
    import tensormill.ops.sorting
    import tensormill.ops.sources
    import tensormill.ops.sparse
    import tensormill.ops.sparse_math
    import tensormill.ops.special
    import tensormill.ops.state
    import tensormill.ops.strings
    import tensormill.ops.template
    import tensormill.ops.variables
    import tensormill.ops.weighted_losses
    import tensormill.ops.weighting
    import tensormill.ops.windows
    import tensormill.platform.app
    import tensormill.platform.logs
    import tensormill.platform.sysconfig
    import tensormill.raw_ops
    import tensormill.rnn.cells
    import tensormill.rnn.dynamic
    import tensormill.rnn.static
    import tensormill.rnn.wrappers
    import tensormill.summary.events
    import tensormill.summary.ops
    import tensormill.testing
    import tensormill.training.adam
    import tensormill.training.adaptive
    import tensormill.training.batching
    import tensormill.training.checkpoint_reader
    import tensormill.training.global_step
    import tensormill.training.gradient_descent
    import tensormill.training.graph_io
    import tensormill.training.input_producers
    import tensormill.training.moving_averages
    import tensormill.training.queue_runner
    import tensormill.training.regularized
    import tensormill.training.saver
    import tensormill.training.schedules

    tensormill.framework.exports.export_lazily("collectives", lambda: _import_module("tensormill.collectives"))
    tensormill.framework.exports.export_lazily("contrib", lambda: _import_module("tensormill.contrib"))
    tensormill.framework.exports.export_lazily("core", lambda: _import_module("tensormill.core"))
    tensormill.framework.exports.export_lazily("python", lambda: _import_module("tensormill.python"))
    tensormill.framework.exports.export_lazily("data", lambda: _import_module("tensormill.data"))
    tensormill.framework.exports.export_lazily("distributions", lambda: _import_module("tensormill.distributions"))
    tensormill.framework.exports.export_lazily("keras", lambda: _import_module("tensormill.keras"))
    tensormill.framework.exports.export_lazily("ragged", lambda: _import_module("tensormill.ragged"))
    tensormill.framework.exports.export_from("tensormill.ragged.tensor", "RaggedTensor")
    tensormill.framework.exports.export_lazily("metrics", lambda: _import_module("tensormill.metrics"))
    tensormill.framework.exports.export_lazily("feature_column", lambda: _import_module("tensormill.feature_column"))
    tensormill.framework.exports.export_lazily("estimator", lambda: _import_module("tensormill.estimator"))
    tensormill.framework.exports.export_lazily("tpu", lambda: _import_module("tensormill.tpu"))
    tensormill.framework.exports.export_from("tensormill.tpu", "distribute.cluster_resolver.TPUClusterResolver")
    tensormill.framework.exports.export_from("tensormill.tpu", "compiler.tf2xla.python.xla.replica_id")
