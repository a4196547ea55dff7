"""A JAX function of a batch of images as an ONNX model."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax import Array
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from jaxseg.errors import JaxsegError
from jaxseg.exporters.onnx_graph import INPUT, TRACED_BATCH, Graph, Value, grows
from jaxseg.exporters.onnx_rules import RULES, Step
from jaxseg.ops import plain_forms

# Primitives that only call another program, and the parameter that holds it.
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_REMEDY = "Use --format stablehlo."


def to_onnx(apply: Callable[[Any, Array], Array], variables: Any, shape: Sequence[int], output: str) -> onnx.ModelProto:
    """`apply(variables, images)` for any number of float32 images of `shape`, each treated on its own.

    >>> model = to_onnx(lambda scale, images: images * (scale + 1), np.float32(2), (4, 4, 1), "tripled")
    >>> [node.op_type for node in model.graph.node]
    ['Mul', 'Identity']
    """
    with plain_forms():
        program = jax.make_jaxpr(apply)(variables, jax.ShapeDtypeStruct((TRACED_BATCH, *shape), np.float32))
    graph = Graph()
    (result,) = _convert(graph, program, [*map(np.asarray, jax.tree.leaves(variables)), INPUT])
    if graph.constant_bytes > onnx.checker.MAXIMUM_PROTOBUF:
        raise JaxsegError(f"The weights are larger than the 2 GB that an ONNX file holds. {_REMEDY}")
    return graph.model(result, output, [shape, program.out_avals[0].shape[1:]])


def _convert(graph: Graph, program: ClosedJaxpr, inputs: Sequence[Value]) -> list[Value]:
    jaxpr = program.jaxpr
    values: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, program.consts), strict=True))
    values |= zip(jaxpr.invars, inputs, strict=True)

    def read(atoms: Sequence[Any]) -> list[Value]:
        return [_literal(atom) if isinstance(atom, Literal) else values[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        values |= zip(equation.outvars, _outputs(graph, equation, read(equation.invars)), strict=True)
    return read(jaxpr.outvars)


def _outputs(graph: Graph, equation: JaxprEqn, inputs: Sequence[Value]) -> list[Value]:
    name = equation.primitive.name
    if name in _CALLS:
        return _convert(graph, equation.params[_CALLS[name]], inputs)
    shapes, results = _shapes(equation.invars), _shapes(equation.outvars)
    if not any(isinstance(x, str) for x in inputs) and not any(map(grows, results[0])):
        return _fold(equation, inputs)
    if len(results) == 1 and 0 in results[0]:
        return [np.empty(results[0], np.float32)]
    try:
        if name not in RULES:
            raise NotImplementedError
        outputs = RULES[name](Step(graph, inputs, shapes, results[0], equation.params))
    except NotImplementedError:
        raise JaxsegError(f"The model uses JAX's {name} in a way that has no ONNX form here. {_REMEDY}") from None
    return outputs if isinstance(outputs, list) else [outputs]


def _literal(atom: Any) -> np.ndarray:
    return np.asarray(atom.val, atom.aval.dtype)


def _shapes(atoms: Sequence[Any]) -> list[tuple[int, ...]]:
    return [atom.aval.shape for atom in atoms]


def _fold(equation: JaxprEqn, inputs: Sequence[Value]) -> list[Value]:
    """What does not depend on the images is computed now."""
    outputs = equation.primitive.bind(*inputs, **equation.params)
    return [np.asarray(output) for output in jax.tree.leaves(outputs)]
