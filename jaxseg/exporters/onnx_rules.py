"""Each JAX primitive that a network applies to its images, as ONNX nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from string import ascii_lowercase
from typing import Any

import numpy as np
from onnx import helper

from jaxseg.exporters.onnx_graph import Graph, Value, grows, integers

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Step:
    """One use of a primitive. A rule raises NotImplementedError for parameters that ONNX cannot express."""

    graph: Graph
    inputs: Sequence[Value]
    shapes: Sequence[Shape]  # of the inputs
    result: Shape  # of the first output
    params: dict[str, Any]

    def node(self, operator: str, *extra: Value, **attributes: Any) -> str:
        return self.graph.add(operator, *self.inputs, *extra, **attributes)


def _transpose(graph: Graph, x: Value, order: Sequence[int] | np.ndarray) -> Value:
    return graph.add("Transpose", x, perm=integers(order)) if isinstance(x, str) else x.transpose(order)


def _reshape(graph: Graph, x: Value, shape: Sequence[int]) -> Value:
    if not isinstance(x, str):
        return x.reshape(shape)
    return graph.add("Reshape", x, integers(-1 if grows(length) else length for length in shape))


def _cut(step: Step, spans: dict[int, tuple[int, int, int]]) -> Value:
    """The first input, at (start, stop, stride) along each given axis."""
    if not spans:
        return step.inputs[0]
    starts, stops, strides = map(step.graph.lengths, zip(*spans.values(), strict=True))
    return step.node("Slice", starts, stops, integers(spans), strides)


def _slice(step: Step) -> Value:
    strides = step.params["strides"] or [1] * len(step.result)
    spans = zip(step.params["start_indices"], step.params["limit_indices"], strides, strict=True)
    return _cut(step, {axis: span for axis, span in enumerate(spans) if span != (0, step.shapes[0][axis], 1)})


def _split(step: Step) -> list[Value]:
    edges = accumulate(step.params["sizes"], initial=0)
    return [_cut(step, {step.params["axis"]: (start, stop, 1)}) for start, stop in pairwise(edges)]


def _unstack(step: Step) -> list[Value]:
    axis = step.params["axis"]
    return [step.node("Gather", np.array(index), axis=axis) for index in range(step.shapes[0][axis])]


def _stack(step: Step) -> Value:
    axis = step.params["axis"]
    return step.graph.add("Concat", *(step.graph.add("Unsqueeze", x, integers([axis])) for x in step.inputs), axis=axis)


def _concatenate(step: Step) -> Value:
    parts = [x for x, shape in zip(step.inputs, step.shapes, strict=True) if all(shape)]
    return step.graph.add("Concat", *parts, axis=step.params["dimension"]) if len(parts) > 1 else parts[0]


def _broadcast(step: Step) -> Value:
    known = dict(zip(step.params["broadcast_dimensions"], step.shapes[0], strict=True))
    before = [known.get(axis, 1) for axis in range(len(step.result))]
    x = _reshape(step.graph, step.inputs[0], before)
    growth = [1 if old == new else new for old, new in zip(before, step.result, strict=True)]
    return step.graph.add("Expand", x, step.graph.lengths(growth)) if max(growth) > 1 else x


def _plain_reshape(step: Step) -> Value:
    (x,), order = step.inputs, step.params.get("dimensions")
    return _reshape(step.graph, _transpose(step.graph, x, order) if order else x, step.result)


def _pad(step: Step) -> Value:
    (x, fill), (before, after, between) = step.inputs, zip(*step.params["padding_config"], strict=True)
    if any(between):
        raise NotImplementedError
    return step.graph.add("Pad", x, integers(before + after), fill) if any(before + after) else x


def _max(step: Step) -> Value:
    """Runtimes fuse a Relu into the convolution before it."""
    x, floor = step.inputs
    is_relu = not isinstance(floor, str) and floor.shape == () and floor.dtype == np.float32 and floor == 0
    return step.graph.add("Relu", x) if is_relu else step.node("Max")


def _convolve(step: Step) -> Value:
    """ONNX puts channels first. Runtimes cancel the transposes between one convolution and the next."""
    graph, params, layouts = step.graph, step.params, step.params["dimension_numbers"]
    if max(params["lhs_dilation"]) > 1 or params["batch_group_count"] > 1:
        raise NotImplementedError
    y = graph.add(
        "Conv",
        *(_transpose(graph, x, layout) for x, layout in zip(step.inputs, layouts, strict=False)),
        strides=params["window_strides"],
        pads=integers(np.transpose(params["padding"]).flat),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return _transpose(graph, y, np.argsort(layouts.out_spec))


def _dot(step: Step) -> Value:
    (left_sum, right_sum), (left_batch, right_batch) = step.params["dimension_numbers"]
    left_rank, right_rank = map(len, step.shapes)
    if (left_sum, right_sum, left_batch, right_rank) == ((left_rank - 1,), (0,), (), 2):
        return step.node("MatMul")
    left = ascii_lowercase[:left_rank]
    shared = {theirs: left[ours] for ours, theirs in zip(left_sum + left_batch, right_sum + right_batch, strict=True)}
    right = "".join(shared.get(axis, ascii_lowercase[left_rank + axis]) for axis in range(right_rank))
    kept = [left[axis] for axis in left_batch] + [letter for letter in left + right if letter not in shared.values()]
    return step.node("Einsum", equation=f"{left},{right}->{''.join(kept)}")


def _same(operator: str) -> Callable[[Step], Value]:
    return lambda step: step.node(operator)


def _reduction(operator: str) -> Callable[[Step], Value]:
    return lambda step: step.node(operator, integers(step.params["axes"]), keepdims=0, noop_with_empty_axes=1)


RULES: dict[str, Callable[[Step], Value | list[Value]]] = {
    **{name: _same(name.title()) for name in ("abs", "add", "div", "erf", "exp", "log", "min", "mul", "neg")},
    **{name: _same(name.title()) for name in ("pow", "sqrt", "sub", "tanh")},
    **{f"reduce_{name}": _reduction(f"Reduce{name.title()}") for name in ("max", "min", "sum")},
    **dict.fromkeys(("copy", "stop_gradient"), lambda step: step.inputs[0]),
    "eq": _same("Equal"),
    "ge": _same("GreaterOrEqual"),
    "gt": _same("Greater"),
    "le": _same("LessOrEqual"),
    "lt": _same("Less"),
    "logistic": _same("Sigmoid"),
    "max": _max,
    "erfc": lambda step: step.graph.add("Sub", np.array(1, np.float32), step.node("Erf")),
    "rsqrt": lambda step: step.graph.add("Reciprocal", step.node("Sqrt")),
    "square": lambda step: step.node("Mul", step.inputs[0]),
    "integer_pow": lambda step: step.node("Pow", np.array(step.params["y"], np.float32)),
    "select_n": lambda step: step.graph.add("Where", step.inputs[0], *step.inputs[:0:-1]),
    "convert_element_type": lambda step: step.node(
        "Cast", to=helper.np_dtype_to_tensor_dtype(step.params["new_dtype"])
    ),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "pad": _pad,
    "reshape": _plain_reshape,
    "rev": lambda step: _cut(step, dict.fromkeys(step.params["dimensions"], (-1, -(2**63), -1))),
    "slice": _slice,
    "split": _split,
    "squeeze": lambda step: step.node("Squeeze", integers(step.params["dimensions"])),
    "stack": _stack,
    "tile": lambda step: step.node("Tile", step.graph.lengths(step.params["reps"])),
    "transpose": lambda step: _transpose(step.graph, step.inputs[0], step.params["permutation"]),
    "unstack": _unstack,
    "conv_general_dilated": _convolve,
    "dot_general": _dot,
}
