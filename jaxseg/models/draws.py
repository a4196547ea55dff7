"""Running initialisers without compiling for every shape. XLA takes seconds over the sampler of a single kernel."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

_SAMPLERS: dict[str, Callable[..., jax.Array]] = {
    "_truncated_normal": lambda size, key, low, high: jax.random.truncated_normal(key, low, high, (size,), np.float32),
    "_uniform": lambda size, key, low, high: jax.random.uniform(key, (size,), np.float32, low, high),
    "_normal": lambda size, key: jax.random.normal(key, (size,), np.float32),
}
_LEAST_DRAW, _GROWTH = 2**16, 4


def evaluate(program: Jaxpr, constants: Sequence[Any], *arguments: Any) -> list[Any]:
    """`jax.core.eval_jaxpr`, with the same values."""
    values = dict(zip([*program.constvars, *program.invars], [*constants, *arguments], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    for equation in program.eqns:
        if (result := _shortcut(equation, *map(read, equation.invars))) is not None:
            values[equation.outvars[0]] = result
            continue
        inputs = list(dict.fromkeys(one for one in equation.invars if not isinstance(one, Literal)))
        alone = program.replace(constvars=[], invars=inputs, eqns=[equation], outvars=equation.outvars)
        values.update(zip(equation.outvars, jax.core.eval_jaxpr(alone, [], *map(read, inputs)), strict=True))
    return list(map(read, program.outvars))


def _shortcut(equation: JaxprEqn, *inputs: Any) -> np.ndarray | None:
    """The result of the steps that usual initialisers take for each shape, or None for any other."""
    result: Any = equation.outvars[0].aval if equation.outvars else None
    if getattr(result, "dtype", None) != np.float32:
        return None
    name, of_scalars = equation.primitive.name, not any(map(np.shape, inputs))
    if name == "mul":
        return np.multiply(*map(np.asarray, inputs), dtype=np.float32)
    if name == "broadcast_in_dim" and of_scalars:
        return np.full(result.shape, inputs[0], np.float32)
    if (sampler := _SAMPLERS.get(equation.params.get("name", ""))) and of_scalars:
        # A sample is the start of any longer one from the same key, so a few lengths serve all shapes.
        size, needed = _LEAST_DRAW, math.prod(result.shape)
        while size < needed:
            size *= _GROWTH
        return np.asarray(sampler(size, *inputs))[:needed].reshape(result.shape)
    return None
