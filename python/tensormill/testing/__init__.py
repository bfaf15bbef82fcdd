"""`tf.test`. Its modules import unittest and Abseil, so each is loaded when one of its names is first used."""

from tensormill.framework.exports import export_from

export_from("tensormill.testing.case", "test.TestCase", "test.main")
export_from("tensormill.testing.benchmark", "test.Benchmark")
export_from("tensormill.testing.graphs", "test.assert_equal_graph_def")
export_from("tensormill.testing.jacobians", "test.compute_gradient", "test.compute_gradient_error")
export_from("tensormill.training.server", "test.create_local_cluster")
export_from(
    "tensormill.testing.environment",
    "test.get_temp_dir",
    "test.gpu_device_name",
    "test.is_built_with_cuda",
    "test.is_gpu_available",
    "test.mock",
    "test.test_src_dir_path",
)
