"""Fake quantisation: floats rounded to what `num_bits` could hold between `min` and `max`."""

from tensormill import raw_ops
from tensormill.framework.exports import export

for _name, _op in {
    "args": raw_ops.FakeQuantWithMinMaxArgs,
    "args_gradient": raw_ops.FakeQuantWithMinMaxArgsGradient,
    "vars": raw_ops.FakeQuantWithMinMaxVars,
    "vars_gradient": raw_ops.FakeQuantWithMinMaxVarsGradient,
    "vars_per_channel": raw_ops.FakeQuantWithMinMaxVarsPerChannel,
    "vars_per_channel_gradient": raw_ops.FakeQuantWithMinMaxVarsPerChannelGradient,
}.items():
    export(f"fake_quant_with_min_max_{_name}", f"quantization.fake_quant_with_min_max_{_name}")(_op)
