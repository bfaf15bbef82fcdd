"""The paths under `tensorflow.python` that programs import, as views of the public names."""

from tensormill.framework.views import add_views

# Modules whose names are all in one of these public namespaces.
_PUBLIC = {
    "tf": """
        client.session framework.constant_op framework.device framework.dtypes framework.indexed_slices framework.ops
        framework.random_seed framework.sparse_tensor framework.tensor_spec ops.array_ops ops.clip_ops
        ops.custom_gradient ops.functional_ops ops.gradients ops.gradients_impl ops.logging_ops ops.map_fn
        ops.partitioned_variables ops.script_ops ops.standard_ops ops.state_ops ops.template ops.tensor_array_ops
        ops.variables
    """,
    "nn": "ops.nn ops.nn_ops ops.nn_impl ops.embedding_ops ops.ctc_ops ops.candidate_sampling_ops",
    "layers": "layers.base layers.convolutional layers.core layers.layers layers.normalization layers.pooling",
    "train": """
        training.adadelta training.adagrad training.adam training.basic_session_run_hooks training.checkpoint_management
        training.checkpoint_utils training.coordinator training.ftrl training.gradient_descent training.input
        training.learning_rate_decay training.momentum training.optimizer
        training.queue_runner training.rmsprop training.saver training.session_manager training.session_run_hook
        training.supervisor training.training training.training_util
    """,
    "raw_ops": """
        ops.gen_array_ops ops.gen_data_flow_ops ops.gen_image_ops ops.gen_io_ops ops.gen_math_ops ops.gen_nn_ops
        ops.gen_state_ops training.training_ops
    """,
    "app": "platform.app",
    "compat": "util.compat",
    "data": "data.ops.dataset_ops data.ops.iterator_ops data.ops.readers",
    "debugging": "ops.check_ops",
    "errors": "framework.errors framework.errors_impl",
    "estimator": """
        estimator.estimator estimator.estimator_lib estimator.exporter estimator.model_fn estimator.run_config
        estimator.training
    """,
    "estimator.export": "estimator.export.export estimator.export.export_output",
    "estimator.inputs": "estimator.inputs.numpy_io estimator.inputs.pandas_io",
    "flags": "platform.flags",
    "gfile": "platform.gfile",
    "image": "ops.image_ops ops.image_ops_impl",
    "keras": "keras",
    "keras.layers": """
        keras.engine keras.engine.base_layer keras.engine.input_layer keras.engine.input_spec keras.layers
        keras.layers.advanced_activations keras.layers.convolutional keras.layers.convolutional_recurrent
        keras.layers.core keras.layers.embeddings keras.layers.local keras.layers.merge keras.layers.noise
        keras.layers.normalization keras.layers.pooling keras.layers.recurrent keras.layers.wrappers
    """,
    "keras.models": "keras.engine.sequential keras.engine.training keras.saving",
    "keras.network": "keras.engine.network",
    "keras.optimizers": """
        keras.optimizer_v2 keras.optimizer_v2.adadelta keras.optimizer_v2.adagrad keras.optimizer_v2.adam
        keras.optimizer_v2.gradient_descent keras.optimizer_v2.optimizer_v2 keras.optimizer_v2.rmsprop
    """,
    "keras.utils": """
        keras.utils keras.utils.data_utils keras.utils.generic_utils keras.utils.layer_utils keras.utils.np_utils
        keras.utils.vis_utils
    """,
    "logging": "platform.tf_logging",
    "losses": "ops.losses.losses",
    "metrics": "ops.metrics ops.metrics_impl",
    "framework.nest": "data.util.nest util.nest",
    "nn.rnn_cell": "ops.rnn_cell",
    "graph_util": "framework.graph_util framework.graph_util_impl",
    "io": "framework.graph_io",
    "saved_model": """
        saved_model.builder saved_model.builder_impl saved_model.constants saved_model.loader saved_model.loader_impl
        saved_model.saved_model saved_model.signature_constants saved_model.signature_def_utils
        saved_model.signature_def_utils_impl saved_model.simple_save saved_model.tag_constants saved_model.utils
        saved_model.utils_impl
    """,
    "sets": "ops.sets ops.sets_impl",
    "summary": "summary.summary",
    "test": "platform.test",
    "tpu": "tpu.tpu_function tpu.tpu_optimizer",
}

_COLUMNS = """
    DenseFeatures=keras.layers.DenseFeatures _to_sparse_input_and_drop_ignore_values=feature_column.column.as_sparse
    serialize_feature_column=keras.layers.features.serialize_feature_column
    deserialize_feature_column=keras.layers.features.deserialize_feature_column feature_column feature_column.custom
"""

# Modules that draw on several, or rename something.
_MIXED = {
    "client.device_lib": "list_local_devices=client.devices.list_local_devices",
    "client.timeline": "Timeline=client.timeline.Timeline",
    "eager.context": "executing_eagerly=executing_eagerly",
    "feature_column.feature_column": """
        _FeatureColumn=feature_column.custom._FeatureColumn _DenseColumn=feature_column.custom._DenseColumn
        _CategoricalColumn=feature_column.custom._CategoricalColumn
        _SequenceDenseColumn=feature_column.custom._SequenceDenseColumn
        _LazyBuilder=feature_column.custom.FeatureTransformationCache
        _to_sparse_input_and_drop_ignore_values=feature_column.column.as_sparse feature_column
    """,
    "feature_column.feature_column_lib": _COLUMNS,
    "feature_column.feature_column_v2": _COLUMNS,
    "feature_column.serialization": _COLUMNS,
    "framework.function": "Defun=ops.defun.Defun",
    "framework.importer": "import_graph_def=import_graph_def",
    "framework.tensor_shape": "as_dimension=Dimension as_shape=TensorShape framework.tensor_shape",
    "framework.tensor_util": "constant_value=get_static_value MakeNdarray=make_ndarray tf",
    "framework.test_util": "TensorFlowTestCase=test.TestCase",
    "framework.smart_cond": "smart_cond=ops.control_flow.smart_cond smart_constant_value=get_static_value",
    "layers.utils": "smart_cond=ops.control_flow.smart_cond",
    "ops.control_flow_ops": "ops.control_flow tf raw_ops",
    "ops.data_flow_ops": "tf contrib.staging",
    "ops.init_ops": "tf ops.initializers",
    "ops.io_ops": "io tf",
    "ops.linalg_ops": "linalg tf",
    "ops.lookup_ops": "contrib.lookup lookup tables_initializer=tables_initializer",
    "ops.math_ops": "math tf raw_ops",
    "ops.nccl_ops": "ops.all_reduce",
    "ops.parsing_ops": "io tf",
    "ops.random_ops": "random tf",
    "ops.resource_variable_ops": """
        ResourceVariable=ops.resource_variables.ResourceVariable resource_scatter_add=raw_ops.ResourceScatterAdd
        resource_scatter_sub=raw_ops.ResourceScatterSub resource_scatter_update=raw_ops.ResourceScatterUpdate
    """,
    "ops.resources": "ops.resources",
    "ops.rnn": "_transpose_batch_time=rnn.steps.swap_batch_and_time nn",
    "ops.rnn_cell_impl": """
        LayerRNNCell=rnn.base.LayerRNNCell assert_like_rnncell=rnn.base.check_cell
        _zero_state_tensors=rnn.base.zero_state_of nn.rnn_cell
    """,
    "ops.sparse_ops": "sparse tf",
    "ops.string_ops": "strings tf",
    "ops.variable_scope": "variable=Variable tf",
    "ops.summary_ops_v2": "contrib.summary summary.writers",
    "pywrap_tensorflow": "EventsWriter=summary.events.EventsWriter train",
    "saved_model.main_op": "saved_model.main_op",
    "tools.freeze_graph": "models.freeze_graph",
    "training.monitored_session": "_HookedSession=training.session_layers.HookedSession train",
    "training.moving_averages": "training.moving_averages",
    "training.saving.saveable_object": "training.saveables",
    "training.saving.saveable_object_util": "training.saveables",
    "training.slot_creator": "training.slots",
    "util.function_utils": "fn_args=framework.arguments.fn_args",
}

add_views(__name__, {path: source for source, paths in _PUBLIC.items() for path in paths.split()} | _MIXED)
