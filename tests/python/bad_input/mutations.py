"""Spoils one node of a sample. No text here holds a slash, so a relative path stays in the working folder."""

import copy
import functools
import math

import numpy as np

import tensormill as tf
from guarded_arrays import guarded
from tensormill import _core

SMALL = [-3, -2, -1, 0, 0, 1, 2, 3, 5, 17, 300]
HUGE = [2**31 - 1, -(2**31), 2**32 + 1, 2**40, -(2**40), 2**62, 2**63 - 1, -(2**63)]
REALS = [math.nan, math.inf, -math.inf, 0.0, -1.0, 1e-30, 1e30, -1e30, 0.5, 3e9]
TEXTS = [b"", b"x", b"\xff\xfe", b"a\0b", b"-1", b"9" * 30, b"(", b"%s{}", b"2 -1,9", b"9 0,4000000000000", b"ab,b->ac"]
WORDS = [b"SAME", b"VALID", b"EXPLICIT", b"NHWC", b"NCHW", b"NCDHW", b"UTF-16-BE", b"UTF8_CHAR"]
DTYPES = [
    tf.bool,
    tf.uint8,
    tf.int8,
    tf.int32,
    tf.int64,
    tf.uint64,
    tf.half,
    tf.float32,
    tf.float64,
    tf.complex64,
    tf.string,
]


@functools.cache
def _strangers():
    """Handles and variants of several kinds and shapes, and the GraphDef that makes them."""
    with tf.Graph().as_default() as graph, tf.name_scope("stranger"):
        handles = [
            tf.raw_ops.FIFOQueueV2(component_types=[tf.string]),
            tf.raw_ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.float64),
            tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[2], shared_name="stranger"),
            tf.raw_ops.TensorListFromTensor(tensor=[[1, 2]], element_shape=[2]),
            tf.raw_ops.TensorListReserve(element_shape=-1, num_elements=2, element_dtype=tf.float32),
            tf.raw_ops.RangeDataset(start=0, stop=3, step=1, output_types=[tf.int64], output_shapes=[[]]),
        ]
        handles += [tf.stack([handles[3]] * 2), tf.stack([handles[3]])[:0], tf.stack([handles[0]])[:0]]
    return handles, graph.as_graph_def()


class Mutant:
    """A sample with one to three faults, and `story` to tell them."""

    def __init__(self, sample, random):
        self.random = random
        self.graph_def = copy.deepcopy(sample.graph_def)
        self.node = next(node for node in self.graph_def.node if node.name == sample.node)
        self.values = list(sample.values)
        self.feeds = dict(sample.feeds)
        self.story = []
        faults = [self.spoil_attribute] * min(2 * len(self.attributes()), 7)
        if any(value is not None for value in self.values):
            faults += [self.spoil_rank, self.spoil_extent, self.spoil_shared_extent] * 2
            faults += [self.spoil_element] * 4 + [self.spoil_dtype, self.empty_and_stretch]
        if any(value is None for value in self.values):
            faults.append(self.spoil_handle)
        for _ in range(random.choice([1, 1, 1, 2, 2, 3]) if faults else 0):
            random.choice(faults)()
        self.deliver()

    def __str__(self):
        attrs = [f"{name}={' '.join(str(value).split())}" for name, value in sorted(self.node.attr.items())]
        inputs = [
            name if x is None else f"{x.dtype}{list(x.shape)}{x.ravel().tolist() if x.size <= 12 else ''}"
            for name, x in zip(self.node.input, self.values, strict=False)
        ]
        return f"{self.node.op}({', '.join(inputs)}; {', '.join(attrs)}) {' '.join(self.story)}"

    def integer(self, dtype=np.int64):
        limits = np.iinfo(dtype)
        return min(max(self.random.choice(self.random.choice([SMALL, HUGE])), limits.min), limits.max)

    def text(self, old):
        cut = self.random.randint(0, len(old))
        damaged = old[:cut] + self.random.choice([b"\xff", b"\0", b"9", b"\x7f\xff\xff\xff"])
        return self.random.choice([self.random.choice(TEXTS), old[:cut], damaged + old[len(damaged) :], old * 2])

    # Inputs.

    def plain_inputs(self):
        """Not those that are empty only by having a huge extent beside a zero: they stay as they are."""
        return [(i, x) for i, x in enumerate(self.values) if x is not None and max(x.shape, default=0) < 2**30]

    def reshape(self, index, shape):
        x = self.values[index]
        if math.prod(shape) < 10**5 and math.prod(filter(None, shape)) < 2**58:
            filler = x if x.size else np.array(b"" if x.dtype == object else 0, x.dtype)
            self.values[index] = np.resize(filler, shape) if all(shape) else np.empty(shape, x.dtype)

    def some_input(self):
        inputs = self.plain_inputs()
        return [self.random.choice(inputs)] if inputs else []

    def spoil_rank(self):
        for index, x in self.some_input():
            shapes = [(), (x.size,), x.shape[1:], x.shape[:-1], (1, *x.shape), (*x.shape, 2), (*x.shape, *[1] * 7)]
            self.reshape(index, self.random.choice(shapes))

    def other_extent(self, extent):
        return self.random.choice([0, 0, 0, 1, max(extent - 1, 0), extent + 1, 2 * extent + 3])

    def spoil_extent(self):
        for index, x in self.some_input():
            shape = list(x.shape) or [1]
            axis = self.random.randrange(len(shape))
            shape[axis] = self.other_extent(shape[axis])
            self.reshape(index, shape)

    def replace_extents(self, new):
        for index, x in self.plain_inputs():
            self.reshape(index, [new.get(extent, extent) for extent in x.shape])

    def extents(self):
        return sorted({extent for _, x in self.plain_inputs() for extent in x.shape})

    def spoil_shared_extent(self):
        """In every input at once, so that they still agree."""
        extent = self.random.choice(self.extents() or [1])
        self.replace_extents({extent: self.other_extent(extent)})

    def empty_and_stretch(self):
        if len(self.extents()) > 1:
            emptied, stretched = self.random.sample(self.extents(), 2)
            self.replace_extents({emptied: 0, stretched: 2**40})

    def spoil_element(self):
        indices = [(i, x) for i, x in self.plain_inputs() if x.dtype.kind in "iuO"]
        for index, x in [self.random.choice(indices)] if indices and self.random.random() < 0.7 else self.some_input():
            if x.size:
                flat = x.flatten()
                place = self.random.randrange(x.size)
                if x.dtype == object:
                    new = self.text(flat[place])
                elif x.dtype.kind in "iu":
                    new = self.integer(x.dtype)
                else:
                    new = self.random.choice(REALS)
                flat[place if self.random.random() < 0.7 else slice(None)] = new
                self.values[index] = flat.reshape(x.shape)

    def spoil_dtype(self):
        """Mostly of the attributes and the other inputs too, so that the node is still well formed."""
        for index, x in self.some_input():
            old, new = tf.as_dtype(x.dtype), self.random.choice(DTYPES)
            inputs = [(index, x)]
            if self.random.random() < 0.9:
                inputs = [(i, y) for i, y in self.plain_inputs() if y.dtype == x.dtype]
                for attr in self.node.attr.values():
                    if attr.type == old.as_datatype_enum:
                        attr.type = new.as_datatype_enum
            for i, y in inputs:
                numbers = np.ones(y.shape) if y.dtype == object else y.real
                strings = np.full(y.shape, b"1", object)
                self.values[i] = strings if new == tf.string else numbers.astype(new.as_numpy_dtype)

    def spoil_handle(self):
        handles, graph_def = _strangers()
        if graph_def.node[0] not in self.graph_def.node:
            self.graph_def.node.extend(graph_def.node)
        index = self.random.choice([i for i, x in enumerate(self.values) if x is None])
        self.node.input[index] = self.random.choice(handles).name

    def deliver(self):
        """Each input is a constant, or is fed to a placeholder that knows more or less of its shape."""
        ways = ["constant", "shape", "rank", "unknown"]
        ways = self.random.choice([ways, ways, ["constant"], ["unknown"]])
        for index, x in enumerate(self.values):
            if x is None:
                continue
            way = self.random.choice(ways)
            self.story.append(way)
            source = self.graph_def.node.add(name=f"given_{index}", op="Const" if way == "constant" else "Placeholder")
            source.attr["dtype"].type = tf.as_dtype(x.dtype).as_datatype_enum
            self.node.input[index] = source.name
            if way == "constant":
                source.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(x, tf.as_dtype(x.dtype)))
            else:
                shape = {"shape": x.shape, "rank": [None] * x.ndim, "unknown": None}[way]
                source.attr["shape"].shape.CopyFrom(tf.TensorShape(shape).as_proto())
                self.feeds[f"{source.name}:0"] = guarded(x)

    # Attributes.

    def attributes(self):
        op = _core.find_op(self.node.op)
        attrs = [attr for attr in op.attrs if attr.kind not in ("func", "list(func)")]
        implied = {arg.type_attr for arg in op.inputs}  # Changed alone, these fail one check that all ops share.
        return [attr for attr in attrs if attr.name not in implied]

    def spoil_attribute(self):
        definition = self.random.choice(self.attributes())
        attr = self.node.attr[definition.name]
        kind = definition.kind.removeprefix("list(").removesuffix(")")
        field = {"int": "i", "float": "f", "bool": "b", "string": "s"}.get(kind, kind)
        if kind == "tensor":
            self.spoil_shape(attr.tensor.tensor_shape)
        elif definition.kind == "shape":
            self.spoil_shape(attr.shape)
        elif definition.kind == kind:
            setattr(attr, field, self.other(kind, getattr(attr, field)))
        else:
            self.spoil_list(kind, getattr(attr.list, field))

    def other(self, kind, old):
        match kind:
            case "int":
                return self.integer()
            case "float":
                return self.random.choice(REALS)
            case "bool":
                return not old
            case "string":
                return self.random.choice([self.text(old or b""), self.random.choice(WORDS)])
        return self.random.choice([*DTYPES, tf.resource, tf.variant]).as_datatype_enum

    def spoil_list(self, kind, items):
        way = self.random.random()
        if way < 0.2 and items:
            del items[self.random.choice([0, -1]) :]
        elif way < 0.35 or not items:
            items.add() if kind == "shape" else items.append(self.other(kind, None))
        elif kind == "shape":
            self.spoil_shape(self.random.choice(items))
        else:
            place = self.random.randrange(len(items))
            items[place] = self.other(kind, items[place])

    def spoil_shape(self, shape):
        way = self.random.random()
        if way < 0.3:
            shape.Clear()
            shape.unknown_rank = way < 0.15
        elif way < 0.5 or not shape.dim:
            shape.unknown_rank = False
            shape.dim.add(size=self.integer())
        else:
            self.random.choice(shape.dim).size = self.integer()
