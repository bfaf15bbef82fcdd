"""The names by which the parts of a SavedModel are known."""


class Layout:
    ASSETS_DIRECTORY = "assets"
    ASSETS_KEY = "saved_model_assets"
    EXTRA_ASSETS_DIRECTORY = "assets.extra"
    LEGACY_INIT_OP_KEY = "legacy_init_op"
    MAIN_OP_KEY = "saved_model_main_op"
    SAVED_MODEL_FILENAME_PB = "saved_model.pb"
    SAVED_MODEL_FILENAME_PBTXT = "saved_model.pbtxt"
    SAVED_MODEL_SCHEMA_VERSION = 1
    VARIABLES_DIRECTORY = "variables"
    VARIABLES_FILENAME = "variables"


class Signatures:
    DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"
    CLASSIFY_METHOD_NAME = "tensorflow/serving/classify"
    PREDICT_METHOD_NAME = "tensorflow/serving/predict"
    REGRESS_METHOD_NAME = "tensorflow/serving/regress"
    CLASSIFY_INPUTS = PREDICT_INPUTS = REGRESS_INPUTS = "inputs"
    PREDICT_OUTPUTS = REGRESS_OUTPUTS = "outputs"
    CLASSIFY_OUTPUT_CLASSES = "classes"
    CLASSIFY_OUTPUT_SCORES = "scores"


class Tags:
    GPU = "gpu"
    SERVING = "serve"
    TPU = "tpu"
    TRAINING = "train"
