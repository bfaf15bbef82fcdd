"""The paths under `tensorflow.core` from which programs import messages."""

from tensormill.framework.views import add_views

_FILES = {
    "example": "example feature",
    "framework": "attr_value function graph node_def step_stats summary tensor tensor_shape types versions",
    "protobuf": "config meta_graph queue_runner rewriter_config saved_model saver",
    "util": "event",
}

add_views(__name__, {f"{folder}.{file}_pb2": "protos" for folder, files in _FILES.items() for file in files.split()})
