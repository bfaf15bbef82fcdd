"""Optimizer steps and scatter updates."""

import itertools

import numpy as np

from op_table.case import Case, integers, normal, strings, uniform

i32 = np.int32


def update(name, op, variables, others, fails=False, **attrs):
    """Runs `op` twice, and gives the variables. Both dictionaries hold arrays by the name of the op's input."""

    def function(tf, *tensors):
        inputs = dict(zip([*variables, *others], tensors, strict=True))
        refs = {key: tf.Variable(inputs[key], validate_shape=False) for key in variables}
        steps = []
        for _ in range(2):
            with tf.control_dependencies(steps):
                steps = [getattr(tf.raw_ops, op)(**inputs | refs, **attrs)]
        with tf.control_dependencies(steps):
            return [tf.identity(ref) for ref in refs.values()]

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
    return update(name, op, {"ref": ref}, {"indices": indices, "updates": updates}, **options)


def count_twice(tf, start):
    counter = tf.Variable(start, validate_shape=False)
    first = tf.count_up_to(counter, 5)
    with tf.control_dependencies([first]):
        second = counter.count_up_to(5)
    with tf.control_dependencies([second]):
        return first, second, tf.identity(counter)


CASES = [
    Case("CountUpTo", count_twice, np.int64(3)),
    Case("CountUpTo past its limit", count_twice, i32(4), fails=True),
    Case("CountUpTo of a vector", count_twice, i32([1]), fails=True),
]

DENSE = {"ApplyGradientDescent": descent_inputs, "ApplyMomentum": momentum_inputs, "ApplyAdam": adam_inputs}
KINDS = [((7, 19), np.float32), ((), np.float64), ((0, 3), np.float32), ((37,), np.float16)]
for (op, inputs), (shape, dtype) in itertools.product(DENSE.items(), KINDS):
    CASES.append(update(f"{dtype.__name__}{shape}", op, *inputs(shape, dtype)))

for op, inputs in DENSE.items():
    variables, others = inputs((3,))
    rate, gradient = ("alpha", "delta") if "alpha" in others else ("lr", "grad")
    CASES += [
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
    ("Adagrad", ["accum"], {"lr": 0.1}, {}),
    ("Adagrad", ["accum"], {"lr": 0.1}, {"update_slots": False}),
    ("Adadelta", ["accum", "accum_update"], {"lr": 0.5, "rho": 0.8, "epsilon": 0.01}, {}),
    ("RMSProp", ["ms", "mom"], RMS, {}),
    ("CenteredRMSProp", ["mg", "ms", "mom"], RMS, {}),
    ("ProximalGradientDescent", [], {"alpha": 0.5, **PENALTIES}, {}),
    ("ProximalAdagrad", ["accum"], {"lr": 0.5, **PENALTIES}, {}),
    ("AdagradDA", ["gradient_accumulator", "gradient_squared_accumulator"], {"lr": 0.5, **PENALTIES}, {}),
    ("Ftrl", ["accum", "linear"], FTRL, {}),
    ("FtrlV2", ["accum", "linear"], FTRL | {"l2_shrinkage": 0.1, "lr_power": -0.7}, {}),
]
for rule, slots, rates, attrs in RULES:
    variables = {key: uniform(7, 3, seed=key) for key in ("var", *slots)}
    others = scalars(np.float32, **rates) | ({"global_step": np.int64(2)} if rule == "AdagradDA" else {})
    gradient = "delta" if "alpha" in rates else "grad"
    rows = {"grad": normal(3, 3), "indices": i32([5, 0, 2])}
    CASES += [
        update(f"{attrs}", f"Apply{rule}", variables, others | {gradient: normal(7, 3)}, **attrs),
        update(f"{attrs}", f"SparseApply{rule}", variables, others | rows, **attrs),
    ]
    if rule == "Ftrl":
        stopped = others | {"grad": normal(7, 3), "lr": np.float32(0)}
        CASES.append(update("at rate 0", "ApplyFtrl", variables, stopped, fails="InvalidArgumentError"))

CASES += [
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
