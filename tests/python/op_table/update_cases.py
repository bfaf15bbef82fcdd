"""Optimizer steps and scatter updates."""

import itertools

import numpy as np

from op_table.case import Case, integers, normal, strings, uniform

i32 = np.int32


def unchecked(start, use_resource):
    """The options of a variable whose initial value has any static shape."""
    return {"use_resource": True, "shape": start.shape} if use_resource else {"validate_shape": False}


def update(name, op, variables, others, fails=False, **attrs):
    """Runs `op` twice, and gives the variables. Both dictionaries hold arrays by the name of the op's input."""
    by_handle = op.startswith("Resource") or op.endswith("VariableOp")

    def function(tf, *tensors):
        inputs = dict(zip([*variables, *others], tensors, strict=True))
        made = {key: tf.Variable(inputs[key], **unchecked(inputs[key], by_handle)) for key in variables}
        refs = {key: variable.handle for key, variable in made.items()} if by_handle else made
        steps = []
        for _ in range(2):
            with tf.control_dependencies(steps):
                steps = [getattr(tf.raw_ops, op)(**inputs | refs, **attrs)]
        with tf.control_dependencies(steps):
            return [tf.identity(variable) for variable in made.values()]

    return Case(f"{op} {name}", function, *variables.values(), *others.values(), order=0, fails=fails)


def scalars(dtype, **values):
    return {key: dtype(value) for key, value in values.items()}


def adam_inputs(shape, dtype=np.float32):
    variables = {key: uniform(*shape, dtype=dtype, seed=key) for key in ("var", "m", "v")}
    rates = scalars(dtype, beta1_power=0.81, beta2_power=0.9, lr=0.1, beta1=0.9, beta2=0.95, epsilon=1e-3)
    return variables, rates | {"grad": normal(*shape, dtype=dtype)}


def momentum_inputs(shape, dtype=np.float32, **others):
    variables = {key: uniform(*shape, dtype=dtype, seed=key) for key in ("var", "accum")}
    return variables, scalars(dtype, lr=0.1, momentum=0.9) | {"grad": normal(*shape, dtype=dtype)} | others


def descent_inputs(shape, dtype=np.float32):
    return {"var": uniform(*shape, dtype=dtype)}, {"alpha": dtype(0.1), "delta": normal(*shape, dtype=dtype)}


def sparse_momentum(name, indices, grad, **options):
    return update(name, "SparseApplyMomentum", *momentum_inputs((7, 3), indices=indices, grad=grad), **options)


def scatter(name, op, ref, indices, updates, **options):
    key = "resource" if op.startswith("Resource") and "Nd" not in op else "ref"
    return update(name, op, {key: ref}, {"indices": indices, "updates": updates}, **options)


def resource_gather(op, **attrs):
    def function(tf, start, indices):
        variable = tf.Variable(start, **unchecked(start, True))
        return getattr(tf.raw_ops, op)(resource=variable.handle, indices=indices, dtype=start.dtype, **attrs)

    return function


def count_twice(tf, start, use_resource=False):
    counter = tf.Variable(start, **unchecked(start, use_resource))
    first = tf.count_up_to(counter, 5)
    with tf.control_dependencies([first]):
        second = counter.count_up_to(5)
    with tf.control_dependencies([second]):
        return first, second, tf.identity(counter)


CASES = [
    Case("CountUpTo", count_twice, np.int64(3)),
    Case("CountUpTo past its limit", count_twice, i32(4), fails=True),
    Case("CountUpTo of a vector", count_twice, i32([1]), fails=True),
    Case("ResourceCountUpTo", lambda tf, start: count_twice(tf, start, True), i32(3)),
    Case("ResourceGather", resource_gather("ResourceGather"), normal(5, 3), i32([[4, 0], [4, 1]]), order=0),
    Case("ResourceGather of strings", resource_gather("ResourceGather"), strings(5), np.int64(2)),
    Case("ResourceGather in batches", resource_gather("ResourceGather", batch_dims=1), integers(2, 3), i32([[2], [0]])),
    Case("ResourceGather out of range", resource_gather("ResourceGather"), normal(5), i32([5]), fails=True),
    Case("ResourceGatherNd", resource_gather("ResourceGatherNd"), integers(5, 3), i32([[4, 0], [2, 1]])),
    *(
        update("", f"Assign{kind}VariableOp", {"resource": normal(3, 2)}, {"value": uniform(3, 2)})
        for kind in ("", "Add", "Sub")
    ),
    *(
        scatter("rows", f"ResourceScatter{kind}", normal(7, 3), i32([6, 0, 2]), uniform(3, 3))
        for kind in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
    ),
    *(
        scatter("elements", op, normal(4, 3), i32([[3, 0], [1, 2]]), normal(2))
        for op in [f"ResourceScatterNd{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max")]
        + ["ScatterNdMin", "ScatterNdMax"]
    ),
    scatter("out of range", "ResourceScatterAdd", normal(4), i32([4]), normal(1), fails=True),
]

DENSE = {"ApplyGradientDescent": descent_inputs, "ApplyMomentum": momentum_inputs, "ApplyAdam": adam_inputs}
KINDS = [((7, 19), np.float32), ((), np.float64), ((0, 3), np.float32), ((37,), np.float16)]
for (op, inputs), (shape, dtype) in itertools.product(DENSE.items(), KINDS):
    CASES.append(update(f"{dtype.__name__}{shape}", op, *inputs(shape, dtype)))

for op, inputs in DENSE.items():
    variables, others = inputs((3,))
    rate, gradient = ("alpha", "delta") if "alpha" in others else ("lr", "grad")
    CASES += [
        update("", f"Resource{op}", variables, others),
        update("with a short gradient", op, variables, others | {gradient: normal(1)}, fails=True),
        update("with a vector of rates", op, variables, others | {rate: normal(3)}, fails=True),
    ]

for op in "ScatterUpdate", "ScatterAdd", "ScatterSub", "ScatterMul", "ScatterMin", "ScatterMax":
    CASES += [
        scatter("rows", op, normal(7, 19), i32([[6, 0], [2, 6]]), normal(2, 2, 19)),
        scatter("one element", op, integers(5), np.int64(3), i32(4)),
        scatter("a scalar to rows", op, normal(4, 3), i32([1, 3]), normal()),
        scatter("nothing", op, normal(4, 3), i32([]), normal(0, 3)),
        scatter("out of range", op, normal(4), i32([4]), normal(1), fails=True),
        scatter("mismatched", op, normal(4, 3), i32([1]), normal(1, 2), fails=True),
        scatter("into a scalar", op, normal(), i32([0]), normal(1), fails="InvalidArgumentError"),
    ]

FTRL = {"lr": 0.3, "l1": 0.9, "l2": 0.2, "lr_power": -0.5}
PENALTIES = {"l1": 0.9, "l2": 0.2}
RMS = {"lr": 0.1, "rho": 0.8, "momentum": 0.7, "epsilon": 4.0}
RULES = [
    ("AdagradV2", ["accum"], {"lr": 0.1, "epsilon": 0.3}, {}),
    ("Adagrad", ["accum"], {"lr": 0.1}, {}),
    ("Adagrad", ["accum"], {"lr": 0.1}, {"update_slots": False}),
    ("Adadelta", ["accum", "accum_update"], {"lr": 0.5, "rho": 0.8, "epsilon": 0.01}, {}),
    ("RMSProp", ["ms", "mom"], RMS, {}),
    ("CenteredRMSProp", ["mg", "ms", "mom"], RMS, {}),
    ("ProximalGradientDescent", [], {"alpha": 0.5, **PENALTIES}, {}),
    ("ProximalAdagrad", ["accum"], {"lr": 0.5, **PENALTIES}, {}),
    ("AdagradDA", ["gradient_accumulator", "gradient_squared_accumulator"], {"lr": 0.5, **PENALTIES}, {}),
    ("Ftrl", ["accum", "linear"], FTRL, {}),
    ("Ftrl", ["accum", "linear"], FTRL, {"multiply_linear_by_lr": True}),
    ("FtrlV2", ["accum", "linear"], FTRL | {"l2_shrinkage": 0.1, "lr_power": -0.7}, {}),
]
for rule, slots, rates, attrs in RULES:
    variables = {key: uniform(7, 3, seed=key) for key in ("var", *slots)}
    others = scalars(np.float32, **rates) | ({"global_step": np.int64(2)} if rule == "AdagradDA" else {})
    gradient = "delta" if "alpha" in rates else "grad"
    rows = {"grad": normal(3, 3), "indices": i32([5, 0, 2])}
    for form in "", "Resource":
        CASES += [
            update(f"{attrs}", f"{form}Apply{rule}", variables, others | {gradient: normal(7, 3)}, **attrs),
            update(f"{attrs}", f"{form}SparseApply{rule}", variables, others | rows, **attrs),
        ]
    if rule == "Ftrl" and not attrs:
        stopped = others | {"grad": normal(7, 3), "lr": np.float32(0)}
        CASES.append(update("at rate 0", "ApplyFtrl", variables, stopped, fails="InvalidArgumentError"))

SIGNS = {"lr": 0.1, "sign_decay": 0.7, "beta": 0.6}
for rule, slots, rates in [
    ("AdaMax", ["m", "v"], {"beta1_power": 0.81, "lr": 0.1, "beta1": 0.9, "beta2": 0.95, "epsilon": 0.1}),
    ("AddSign", ["m"], SIGNS | {"alpha": 1.2}),
    ("PowerSign", ["m"], SIGNS | {"logbase": 1.2}),
]:
    variables = {key: uniform(7, 3, seed=key) for key in ("var", *slots)}
    others = scalars(np.float32, **rates) | {"grad": normal(7, 3)}
    CASES += [update("", f"{form}Apply{rule}", variables, others) for form in ("", "Resource")]

variables, others = adam_inputs((5, 3))
rows = momentum_inputs((7, 3), indices=i32([5, 0]), grad=normal(2, 3))
CASES += [
    update("", "ResourceApplyAdamWithAmsgrad", variables | {"vhat": uniform(5, 3, seed="vhat")}, others),
    update("", "ResourceApplyKerasMomentum", *momentum_inputs((5, 3))),
    update("nesterov", "ResourceSparseApplyKerasMomentum", *rows, use_nesterov=True),
    update("", "ResourceSparseApplyMomentum", *rows),
    scatter("strings", "ScatterUpdate", strings(4), i32([2, 0]), strings(2)),
    update("nesterov", "ApplyAdam", *adam_inputs((5, 3)), use_nesterov=True),
    update("nesterov", "ApplyMomentum", *momentum_inputs((5, 3)), use_nesterov=True),
    sparse_momentum("rows", i32([5, 0, 2]), normal(3, 3)),
    sparse_momentum("nesterov", np.int64([6]), normal(1, 3), use_nesterov=True),
    sparse_momentum("nothing", i32([]), normal(0, 3)),
    sparse_momentum("out of range", i32([7]), normal(1, 3), fails=True),
    sparse_momentum("mismatched", i32([1, 2]), normal(1, 3), fails=True),
    sparse_momentum("with a repeat", i32([1, 1]), normal(2, 3), fails="UnimplementedError"),
]
