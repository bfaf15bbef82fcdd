"""`tf.contrib.tpu`: the older names of `tf.estimator.tpu` and `tf.tpu`."""

from tensormill.estimator.tpu import InputPipelineConfig, RunConfig, TPUConfig, TPUEstimator, TPUEstimatorSpec
from tensormill.framework.views import add_views
from tensormill.tpu import CrossShardOptimizer, bfloat16_scope, cross_replica_sum

add_views(
    __name__,
    {
        "python.tpu.tpu_config": "estimator.tpu",
        "python.tpu.tpu_estimator": "estimator.tpu",
        "python.tpu.tpu_function": "tpu",
        "python.tpu.tpu_optimizer": "tpu",
    },
)
