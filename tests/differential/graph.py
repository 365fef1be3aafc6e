"""A random typed graph, evaluated node by node on several feeds as it is built."""

import enum
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ORT_DOMAIN = "com.microsoft"
# Run 0 is the reference. The other runs add rounding noise of these signs after inexact nodes.
NOISE_SIGNS = (0, 1, -1, 1, -1)


class Kind(enum.Enum):
    """The distribution of a feed's floats."""

    NORMAL = enum.auto()
    ZERO_REGION = enum.auto()
    OUTLIER = enum.auto()
    TIES = enum.auto()
    WHOLE = enum.auto()
    WIDE = enum.auto()
    NON_FINITE = enum.auto()


class InvalidNodeError(Exception):
    """A node that ONNX Runtime rejects, or that has no suitable operand."""


@dataclass
class Value:
    """`arrays[feed][run]` holds its elements. An exact value must match bit for bit."""

    name: str
    arrays: list
    is_exact: bool = True
    is_non_negative: bool = False
    is_constant: bool = False

    @property
    def dtype(self):
        return self.arrays[0][0].dtype

    @property
    def shapes(self):
        return [runs[0].shape for runs in self.arrays]

    @property
    def shape(self):
        """None stands for an extent that differs between the feeds."""
        return tuple(
            extents[0] if len(set(extents)) == 1 else None
            for extents in zip(*self.shapes, strict=True)
        )

    @property
    def rank(self):
        return len(self.shape)


def create_session(model, library=None, is_optimized=False):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 2 if library else 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not is_optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if library:
        options.register_custom_ops_library(str(library))
    return onnxruntime.InferenceSession(model, options)


def generate_floats(generator, shape, kind):
    array = generator.standard_normal(shape).astype(np.float32)
    if kind == Kind.ZERO_REGION:
        array = generator.integers(1, 256, shape).astype(np.float32)
        view = np.moveaxis(array, max(array.ndim - 2, 0), 0) if array.ndim > 3 else array.T
        view[: len(view) // 3] = 0
    elif kind == Kind.OUTLIER:
        array[..., : shape[-1] // generator.integers(2, 9)] *= generator.integers(2)
        array.flat[generator.integers(array.size)] = generator.choice([-99999, 1e7, 1e15])
    elif kind == Kind.TIES:
        array = generator.choice(np.float32([-1.5, -0.5, 0, 0.1, 0.5, 0.7, 2.5]), shape)
    elif kind == Kind.WHOLE:
        array = (generator.integers(-6, 25, shape) * generator.choice([1, 41])).astype(np.float32)
    elif kind == Kind.WIDE:
        array = generator.uniform(-104, 89, shape).astype(np.float32)
    elif kind == Kind.NON_FINITE:
        array.flat[generator.integers(array.size)] = generator.choice([np.nan, np.inf, -np.inf])
    return array


def generate_array(generator, shape, dtype, kind):
    if dtype == np.float32:
        return generate_floats(generator, shape, kind)
    if dtype == np.bool_:
        return generator.random(shape) < (0.1 if kind == Kind.ZERO_REGION else 0.7)
    limits = np.iinfo(dtype)
    if kind in (Kind.WIDE, Kind.OUTLIER) or limits.bits == 8:
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return generator.integers(-3, 25, shape).astype(dtype) * (41 if kind == Kind.WHOLE else 1)


@dataclass
class Graph:
    """`sizes[feed]` maps each dynamic dimension to its extent, and `kinds[feed]` is a `Kind`."""

    generator: np.random.Generator
    opset: int
    sizes: list
    kinds: list
    nodes: list = field(default_factory=list)
    values: dict = field(default_factory=dict)

    def choose(self, *options):
        return options[self.generator.integers(len(options))]

    def add_value(self, arrays, **properties):
        name = f"v{len(self.values)}"
        self.values[name] = Value(name, arrays, **properties)
        return self.values[name]

    def add_input(self, shapes, dtype=np.float32, generate=None):
        """`shapes` has a shape for each feed, or is one tuple that may name dynamic dimensions."""
        if isinstance(shapes, tuple):
            shapes = [tuple(sizes.get(extent, extent) for extent in shapes) for sizes in self.sizes]
        arrays = [
            np.asarray(generate(shape), dtype)
            if generate
            else np.asarray(generate_array(self.generator, shape, dtype, kind))
            for shape, kind in zip(shapes, self.kinds, strict=True)
        ]
        return self.add_value([[array] * len(NOISE_SIGNS) for array in arrays])

    def add_constant(self, array, dtype=np.float32):
        runs = [np.asarray(array, dtype)] * len(NOISE_SIGNS)
        return self.add_value([runs] * len(self.kinds), is_constant=True)

    def add_weights(self, *shape, scale=1.0):
        return self.add_constant(scale * self.generator.standard_normal(shape))

    def pick(self, dtypes=(np.float32,), ranks=range(1, 6), is_exact=False, accepts=None):
        """Returns a value that is not constant, and prefers recent ones."""
        candidates = [
            value
            for value in self.values.values()
            if not value.is_constant
            and value.dtype in dtypes
            and value.rank in ranks
            and (value.is_exact or not is_exact)
            and (accepts is None or accepts(value))
        ]
        if not candidates:
            raise InvalidNodeError
        return candidates[-min(self.generator.geometric(0.5), len(candidates))]

    def add_node(self, op_type, *inputs, noise=None, output_count=1, domain="", **attributes):
        """Returns the first output. `noise(run, operands, output)` gives the error that a correct
        kernel may have, where `run` evaluates the node. Without it the node must be exact."""
        names = [value.name if value else "" for value in inputs]
        outputs = [f"v{len(self.values) + index}" for index in range(output_count)]
        node = helper.make_node(op_type, names, outputs, domain=domain, **attributes)
        operands = [value for value in inputs if value]
        is_exact = noise is None and all(value.is_exact for value in operands)
        try:
            model = self.build_model([node], outputs, has_shapes=False)
            session = create_session(model.SerializeToString())
            results = [
                self.evaluate_node(session, operands, feed, noise, is_exact)
                for feed in range(len(self.kinds))
            ]
        except Exception as error:  # ONNX Runtime's exceptions have no other common base class.
            raise InvalidNodeError from error
        arrays = [[[run[i] for run in runs] for runs in results] for i in range(output_count)]
        first_arrays = [runs[0] for runs in arrays[0]]
        if len({array.ndim for array in first_arrays}) > 1 or not all(
            0 < array.size < 200_000 for array in first_arrays
        ):
            raise InvalidNodeError
        self.nodes.append(node)
        values = [self.add_value(output, is_exact=is_exact) for output in arrays]
        return values[0]

    def evaluate_node(self, session, operands, feed, noise, is_exact):
        def run(arrays):
            named = zip(operands, arrays, strict=True)
            return session.run(None, {value.name: np.asarray(array) for value, array in named})

        runs = []
        for index, sign in enumerate(NOISE_SIGNS[:1] if is_exact else NOISE_SIGNS):
            arrays = [value.arrays[feed][index] for value in operands]
            outputs = run(arrays)
            if sign > 0:
                pattern = self.generator.choice(np.float32([-1, 1]), outputs[0].shape)
                # Uniform signs do not cancel in a later sum, and random ones not in a difference.
                pattern = np.abs(pattern) if index == 1 else pattern
            if noise and sign:
                error = noise(lambda arrays: run(arrays)[0], arrays, outputs[0])
                # The noise must not cancel the deviation that the operands have caused.
                inherited = np.sign(outputs[0] - runs[0][0])
                direction = np.where(inherited == 0, sign * pattern, inherited)
                outputs[0] = np.asarray(outputs[0] + direction * error, outputs[0].dtype)
            runs.append(outputs)
        return runs * len(NOISE_SIGNS) if is_exact else runs

    def build_model(self, nodes, outputs, has_shapes=True):
        """Whatever `nodes` read and do not compute is an input or an initializer."""
        computed = {name for node in nodes for name in node.output}
        read = dict.fromkeys(name for node in nodes for name in node.input if name)
        graph = helper.make_graph(nodes, "fuzzed", [], [])
        for value in (self.values[name] for name in read if name not in computed):
            if value.is_constant and has_shapes:
                graph.initializer.append(numpy_helper.from_array(value.arrays[0][0], value.name))
                continue
            element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
            shape = value.shape if has_shapes else None
            graph.input.append(helper.make_tensor_value_info(value.name, element_type, shape))
        for name in outputs:
            graph.output.append(onnx.ValueInfoProto(name=name))
            if has_shapes:
                element_type = helper.np_dtype_to_tensor_dtype(self.values[name].dtype)
                graph.output[-1].type.tensor_type.elem_type = element_type
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(ORT_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
