"""`tf.contrib.framework`."""

from tensormill.contrib.framework.arg_scopes import (
    add_arg_scope,
    arg_scope,
    arg_scope_func_key,
    current_arg_scope,
    has_arg_scope,
)
from tensormill.contrib.framework.variables import (
    add_model_variable,
    assign_from_checkpoint,
    assign_from_checkpoint_fn,
    assign_from_values,
    assign_from_values_fn,
    filter_variables,
    get_local_variables,
    get_model_variables,
    get_trainable_variables,
    get_unique_variable,
    get_variable_full_name,
    get_variables,
    get_variables_by_name,
    get_variables_by_suffix,
    get_variables_to_restore,
    global_variable,
    local_variable,
    model_variable,
    variable,
)
from tensormill.framework import nest
from tensormill.framework.tensor import is_tensor
from tensormill.framework.tensor_spec import TensorSpec
from tensormill.framework.views import add_views
from tensormill.ops.control_flow import smart_cond
from tensormill.training.checkpoint_reader import list_variables, load_checkpoint, load_variable
from tensormill.training.global_step import create_global_step, get_global_step, get_or_create_global_step
from tensormill.training.warm_start import init_from_checkpoint

add_views(
    __name__,
    {"python.ops": "contrib.framework", "python.ops.variables": "contrib.framework", "python.ops.audio_ops": "raw_ops"},
)
