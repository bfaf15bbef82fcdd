"""MetaGraphs, SavedModels and frozen graphs. The modules are imported on first use."""

from tensormill.framework.exports import export, export_from, export_proto
from tensormill.models import constants

export_proto("MetaGraphDef", "TensorInfo")

export_from(f"{__name__}.meta_graphs", "train.export_meta_graph", "train.import_meta_graph")
for _name in (
    "convert_variables_to_constants",
    "extract_sub_graph",
    "must_run_on_cpu",
    "remove_training_nodes",
    "tensor_shape_from_node_def_name",
):
    export_from(f"{__name__}.graph_util", f"graph_util.{_name}")

# The names of `tf.saved_model`, by the module that has them. One in a namespace is also outside it.
_SAVED_MODEL = {
    "builder": "Builder builder.SavedModelBuilder main_op.main_op_with_restore simple_save",
    "loader": "contains_saved_model loader.load loader.maybe_saved_model_directory",
    "signatures": """
        signature_def_utils.build_signature_def signature_def_utils.classification_signature_def
        signature_def_utils.is_valid_signature signature_def_utils.predict_signature_def
        signature_def_utils.regression_signature_def utils.build_tensor_info utils.get_tensor_from_tensor_info
    """,
}
for _module, _names in _SAVED_MODEL.items():
    for _name in _names.split():
        export_from(f"{__name__}.{_module}", f"saved_model.{_name}", f"saved_model.{_name.rpartition('.')[2]}")
export_from(f"{__name__}.builder", "saved_model.main_op.main_op")

for _namespace, _group in {
    "constants": constants.Layout,
    "signature_constants": constants.Signatures,
    "tag_constants": constants.Tags,
}.items():
    for _name in filter(str.isupper, vars(_group)):
        export(f"saved_model.{_namespace}.{_name}", f"saved_model.{_name}")(getattr(_group, _name))
