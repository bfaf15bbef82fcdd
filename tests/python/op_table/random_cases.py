"""Seeded random ops, in their first run. test_random.py follows them further."""

import itertools

import numpy as np

from op_table.case import Case, call, integers, normal, raw, strings

i32, i64 = np.int32, np.int64

CASES = []

for name in "random_uniform", "random_normal", "truncated_normal":
    for dtype, shape in itertools.product(["float16", "bfloat16", "float32", "float64"], [[], [7, 19]]):
        CASES.append(Case(f"{name} {dtype}{shape}", call(name, dtype=dtype, seed=3), i32(shape)))
    CASES += [
        Case(f"{name} empty", call(name, [0, 3], seed=3)),
        Case(f"{name} large", call(name, [101, 203], seed=-3)),
        Case(f"{name} scaled", call(name, seed=3), i64([5, 3]), normal(3), normal() + 4),
        Case(f"{name} negative size", call(name, seed=3), i32([-1]), fails=True),
    ]

for bounds in i32([-3, 4]), i32([-(2**31), 2**31 - 1]), i64([5, 6]), i64([-(2**63), 2**62 + 12345]):
    CASES.append(Case(f"integers {bounds}", call("random_uniform", bounds.dtype, seed=3), i32([7, 5]), *bounds))

for x in normal(), normal(0, 3), normal(1, 3), integers(37), normal(5, 2, 3), strings(6):
    CASES.append(Case(f"shuffle {x.dtype}{x.shape}", call("random_shuffle", seed=3), x, order=0))

CASES += [
    Case("integers from an empty range", call("random_uniform", "int32"), i32([2]), i32(3), i32(3), fails=True),
    Case("no integers from an empty range", call("random_uniform", "int32"), i32([0]), i32(3), i32(3)),
    Case("integers between vectors", call("random_uniform", "int32"), i32([2]), i32([0, 0]), i32(3), fails=True),
    Case("integers without a limit", call("random_uniform", [2], dtype="int32"), fails=True),
    Case(
        "wide seeds", lambda tf: tf.raw_ops.RandomUniform(shape=[9], dtype=tf.float32, seed=-(2**40), seed2=2**50 + 1)
    ),
]

LOGITS = np.float32([[0, 1, -np.inf, 2], [50, 50, 49, 0], [0, 0, 0, 0]])

CASES += [
    Case("multinomial", call("multinomial", 7, seed=3), LOGITS),
    Case("categorical", call("random.categorical", dtype="int32", seed=3), LOGITS.astype(float), i32(5)),
    Case("multinomial without classes", call("multinomial", 1), normal(2, 0), fails=True),
    Case("stateless multinomial", call("random.stateless_multinomial", 5, [1, 2]), LOGITS),
    Case("stateless categorical", call("random.stateless_categorical", 5, [1, -2]), LOGITS),
    Case("stateless integers", call("random.stateless_uniform", 2, 99, "int32"), i32([9]), i64([1, 2])),
    Case("stateless with one seed", call("random.stateless_normal"), i32([9]), i64([1]), fails="InvalidArgumentError"),
]

for name in "uniform", "normal", "truncated_normal":
    CASES.append(Case(f"stateless {name}", call(f"random.stateless_{name}"), i32([3, 5]), i32([-1, 7])))

for dtype in np.float16, np.float32, np.float64:
    alphas, rates = dtype([0.3, 1, 1.1, 40]), dtype([0, 0.5, 9, 10, 300])
    CASES += [
        Case(f"gamma {alphas.dtype}", raw("RandomGamma", "alpha", shape=[19], seed=1, seed2=2), alphas, order=0),
        Case(f"poisson {rates.dtype}", raw("RandomPoissonV2", "rate", shape=[19], seed=1, seed2=2), rates, order=0),
    ]
CASES.append(
    Case(
        "first poisson",
        raw("RandomPoisson", "rate", shape=[5], seed=1),
        np.float32(3),
        order=0,
        reference=raw("RandomPoissonV2", "rate", shape=[5], seed=1, dtype=np.float32),
    )
)


def keyed(op, *names, **others):
    def function(tf, seed, *tensors):
        key, counter, algorithm = tf.raw_ops.StatelessRandomGetKeyCounterAlg(seed=seed)
        return raw(op, *names, key=key, counter=counter, alg=algorithm, **others)(tf, *tensors)

    return function


def skipping(tf, state):
    variable = tf.Variable(state, use_resource=True)
    first = tf.raw_ops.RngReadAndSkip(resource=variable.handle, alg=1, delta=np.uint64(3))
    with tf.control_dependencies([first]):
        return first, variable.read_value()


SEED = i64([7, -2])
AT_COUNTER = raw("StatelessRandomUniformV2", "key", "counter", "alg", shape=[9])
CASES += [
    *(
        Case(op, keyed(op, shape=[3, 5]), SEED)
        for op in ("StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2")
    ),
    Case("keyed integers", keyed("StatelessRandomUniformIntV2", "minval", "maxval", shape=[7]), SEED, i32(-3), i32(9)),
    Case("keyed words", keyed("StatelessRandomUniformFullIntV2", shape=[7], dtype=np.uint32), SEED),
    Case("keyed double words", keyed("StatelessRandomUniformFullIntV2", shape=[7], dtype=i64), SEED),
    Case("keyed shuffle", keyed("StatelessShuffle", "value"), SEED, integers(9, 2)),
    Case("key and counter", raw("StatelessRandomGetKeyCounter", "seed"), i32([-1, 7])),
    Case("algorithm", raw("StatelessRandomGetAlg")),
    Case("at a counter", AT_COUNTER, np.uint64([5]), np.uint64([2**32 - 1, 9]), i32(3)),
    Case("with a short counter", AT_COUNTER, np.uint64([5]), np.uint64([1]), i32(1), fails="InvalidArgumentError"),
    Case("by another algorithm", AT_COUNTER, np.uint64([5]), np.uint64([1, 2]), i32(2), fails=True),
    Case("skipping", skipping, i64([-5, 1, 9]), static=True),
]
