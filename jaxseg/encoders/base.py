"""The feature-pyramid contract that every encoder keeps."""

import inspect
from collections.abc import Callable
from dataclasses import KW_ONLY
from operator import floordiv
from typing import Any, ClassVar

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxseg.errors import JaxsegError, saying
from jaxseg.ops import BatchNorm, Conv, PerAxis
from jaxseg.ops.windows import per_axis

Stride = Any  # a number, or for volumes a tuple with one for each axis

# A convolution that no ReLU follows needs half the variance of the usual He initialisation.
LINEAR_INIT = nn.initializers.lecun_normal()
# The last scale of a residual branch starts small, so that a deep stack starts near the identity.
BRANCH_SCALE = 0.2


class Stage(nn.Module):
    """Holds the variables of one stage, and makes its layers in the right dtype and mode."""

    number: int
    train: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, layers: Callable[["Stage", Array], Array], x: Array) -> Array:
        return layers(self, x)

    @nn.nowrap
    def conv(self, name: str, x: Array, features: int, kernel_size: PerAxis = 3, **options: Any) -> Array:
        """Apply a new `jaxseg.ops.Conv`."""
        return Conv(features, kernel_size, dtype=self.dtype, name=name, **options)(x)

    @nn.nowrap
    def norm(self, name: str, x: Array, *, scale: float = 1.0, epsilon: float = 1e-5) -> Array:
        """Apply a new batch normalisation whose learnt scale starts at `scale`."""
        return BatchNorm(epsilon, scale=scale, dtype=self.dtype, name=name)(x, train=self.train)


class Encoder(nn.Module):
    """Turns normalised images (N, H, W, C) into {stride: features (N, H / stride, W / stride, width)}.

    A subclass gives `strides` and `stage`. The variables of its stages lie under "stage1", "stage2", ...
    One for volumes (N, D, H, W, C) also sets `axes = 3`.

    Attributes:
        dtype: the dtype of the computation. Parameters stay float32.
        frozen: how many leading stages get no gradient and keep their batch statistics.

    >>> class Tiny(Encoder):
    ...     strides = (2, 4)
    ...     def stage(self, stage, x):
    ...         return nn.relu(stage.conv("conv", x, 8 * stage.number, stride=2))
    >>> levels, variables = jax.eval_shape(Tiny().init_with_output, jax.random.key(0), jnp.ones((1, 8, 8, 3)))
    >>> {stride: level.shape for stride, level in levels.items()}, list(variables["params"])
    ({2: (1, 4, 4, 8), 4: (1, 2, 2, 16)}, ['stage1', 'stage2'])
    """

    axes: ClassVar[int] = 2

    _: KW_ONLY
    dtype: DTypeLike = jnp.float32
    frozen: int = 0

    def __init_subclass__(cls, **options: Any) -> None:
        # Unwrapped, a method's layers belong to the Stage that runs it and not to the encoder.
        for name, member in vars(cls).items():
            if inspect.isfunction(member) and not name.startswith("__") and name != "setup":
                nn.nowrap(member)
        super().__init_subclass__(**options)

    @property
    def strides(self) -> tuple[Stride, ...]:
        """How many input pixels one step of each stage's output spans."""
        raise NotImplementedError

    @nn.nowrap
    def stage(self, stage: Stage, x: Array) -> Array:
        """Apply the layers of stage `stage.number`, counted from 1, to the output of the one before."""
        raise NotImplementedError

    @nn.nowrap
    def level(self, x: Array, size: tuple[int, ...]) -> Array:
        """What the pyramid shows of a stage's output. `size` is the image's over the stride."""
        return x

    @nn.compact
    def __call__(self, x: Array, *, train: bool = False) -> dict[Stride, Array]:
        self._check(x)
        image, levels = x.shape[1:-1], {}
        for number, stride in enumerate(self.strides, start=1):
            learns = number > self.frozen
            x = Stage(number, train and learns, self.dtype, name=f"stage{number}")(self.stage, x)
            x = x if learns else jax.lax.stop_gradient(x)
            levels[stride] = self.level(x, tuple(map(floordiv, image, per_axis(stride, self.axes))))
        return levels

    @nn.nowrap
    def _check(self, x: Array) -> None:
        name, stages, least = type(self).__name__, len(self.strides), per_axis(self.strides[-1], self.axes)
        if not 0 <= self.frozen <= stages:
            raise JaxsegError(f"{name} has {stages} stages, so {self.frozen} cannot be frozen.")
        chex.assert_rank(x, self.axes + 2, **saying(f"{name} takes {layout(self.axes)}, not {x.shape}."))
        needed, found = ("x".join(map(str, sides)) for sides in (least, x.shape[1:-1]))
        too_small = f"{name} needs at least {needed} pixels, not {found}."
        for axis, length in enumerate(least, 1):
            chex.assert_axis_dimension_gteq(x, axis, length, **saying(too_small))


def layout(axes: int) -> str:
    """A batch's axes in words, for messages."""
    return f"(batch, {', '.join(('depth', 'height', 'width')[-axes:])}, channels)"
