"""Random changes to an image and its mask, as pure functions that run inside the compiled step."""

import math
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import and_

import jax
import jax.numpy as jnp
from jax import Array

from jaxseg.data.intensity import BODY
from jaxseg.data.labels import IGNORE
from jaxseg.ops.windows import per_axis
from jaxseg.ops.xla_hints import stored

_DEEPEST_CUT = 0.45  # of the window, from each side


@dataclass(frozen=True)
class Augmentation:
    """Call it with a key, an image (H, W, C) and its classes (H, W); `jax.vmap` it for a batch.

    A volume (D, H, W, C) is turned and zoomed within its slices.

    Attributes:
        crop: the side, or the (H, W), of the window that is cut out. By default the image keeps its shape.
        flips: the axes, 0 and 1, that are mirrored half of the time.
        rotation: the largest, in radians.
        zoom, stretch, gain, gamma: the largest logarithm of each factor. The last two differ by channel.
        shift: how far the window may leave the image, as a share of its side.
        fixed: channels whose values have a unit, and so stay as they are.
        truncated: the share of windows that end early on some sides, as a cropped or a padded scan does.
        roams: whether the window lies anywhere in the image, or about its middle.

    >>> image, classes = Augmentation(crop=4)(jax.random.key(0), jnp.ones((8, 8, 3)), jnp.ones((8, 8), jnp.uint8))
    >>> image.shape, classes.shape
    ((4, 4, 3), (4, 4))
    """

    crop: int | tuple[int, ...] | None = None
    flips: tuple[int, ...] = (1,)
    rotation: float = 0.35
    zoom: float = 0.25
    stretch: float = 0.08
    shift: float = 0.08
    gain: float = 0.15
    gamma: float = 0.25
    fixed: tuple[int, ...] = ()
    truncated: float = 0.0
    roams: bool = True

    @property
    def margin(self) -> int:
        """How many pixels around the crop its turned and zoomed window may reach."""
        turn = min(self.rotation, math.pi / 4)
        reach = math.exp(self.zoom + self.stretch) * (math.cos(turn) + math.sin(turn)) + 2 * self.shift
        return math.ceil(max(per_axis(self.crop or 0, 2)) * min(reach - 1, 2) / 2)

    def scaled(self, strength: float) -> "Augmentation":
        """With every range multiplied by `strength`."""
        ranges = ("rotation", "zoom", "stretch", "shift", "gain", "gamma")
        return replace(self, **{name: getattr(self, name) * strength for name in ranges})

    def __call__(self, key: Array, image: Array, classes: Array | None = None) -> tuple[Array, Array | None]:
        *depth, height, width, channels = image.shape
        draws = jax.random.uniform(key, (13 + 2 * len(depth) + 2 * channels,), minval=-1)
        placing, turning, cuts, gains, gammas = jnp.split(
            draws, [2, 8, len(draws) - 2 * channels, len(draws) - channels]
        )
        shape = per_axis(self.crop, 2) if self.crop else (height, width)
        rows, columns = self._grid(turning, shape, self._centre(placing, (height, width), shape))
        # With the slices as further channels, one gather serves them all.
        first, last = tuple(range(len(depth))), tuple(range(2, 2 + len(depth)))
        image = bilinear(jnp.moveaxis(image, first, last).reshape(height, width, -1), rows, columns)
        image = jnp.moveaxis(image.reshape(*shape, *depth, channels), last, first)
        if classes is not None:
            classes = jnp.moveaxis(nearest(jnp.moveaxis(classes, first, last), rows, columns), last, first)
        if (self.gain or self.gamma) and len(self.fixed) < channels:
            free = jnp.array([channel not in self.fixed for channel in range(channels)], ndmin=image.ndim)
            gain, gamma = (
                jnp.exp(jnp.where(free, draw.reshape(free.shape), 0))
                for draw in (gains * self.gain, gammas * self.gamma)
            )
            # Bending about the body's brightness keeps gamma from acting as a second gain.
            image = jnp.sign(image) * BODY * gain * jnp.exp(gamma * jnp.log(jnp.abs(image) / BODY + 1e-9))
        if self.truncated:
            kept = self._kept(cuts, image.shape[:-1])
            image, classes = image * kept[..., None], None if classes is None else classes * kept
        return stored(image), classes if classes is None else stored(classes)

    def _centre(self, draws: Array, whole: tuple[int, ...], shape: tuple[int, ...]) -> Array:
        middle, window = (jnp.array(whole) - 1) / 2, jnp.array(shape)
        room = self.roams * jnp.maximum(jnp.array(whole) - window, 0) / 2 + self.shift * window
        return middle + draws * room

    def _kept(self, draws: Array, shape: tuple[int, ...]) -> Array:
        """The part of the window that is left. In one that is truncated, each side is cut half of the time."""
        depths = jnp.where(draws[0] < 2 * self.truncated - 1, _DEEPEST_CUT * draws[1:], 0).reshape(-1, 2)
        lines = jnp.meshgrid(*(jnp.linspace(0, 1, length) for length in shape), indexing="ij", sparse=True)
        return reduce(
            and_, [(line >= ends[0]) & (1 - line >= ends[1]) for line, ends in zip(lines, depths, strict=True)]
        )

    def _grid(self, draws: Array, shape: tuple[int, ...], centre: Array) -> tuple[Array, Array]:
        """Where in the image each pixel of the window lies."""
        angle, scales = draws[0] * self.rotation, jnp.exp(draws[1] * self.zoom + draws[2:4] * self.stretch)
        scales = jnp.where((draws[4:] < 0) & jnp.array([axis in self.flips for axis in (0, 1)]), -scales, scales)
        down, right = ((jnp.arange(length) - (length - 1) / 2) * scales[axis] for axis, length in enumerate(shape))
        down, right, cos, sin = down[:, None], right[None, :], jnp.cos(angle), jnp.sin(angle)
        return centre[0] + cos * down - sin * right, centre[1] + sin * down + cos * right


def bilinear(image: Array, rows: Array, columns: Array) -> Array:
    """Sample (H, W, C) at fractional places. Outside it lie zeros.

    >>> bilinear(jnp.array([[[2.0], [4.0]]]), jnp.zeros(3), jnp.array([0.5, 1.5, 9.0])).ravel().tolist()
    [3.0, 2.0, 0.0]
    """
    height, width, channels = image.shape
    padded = jnp.pad(image, [(1, 2), (1, 2), (0, 0)]).reshape(height + 3, -1)
    rows, columns = (rows + 1).clip(0, height + 1), (columns + 1).clip(0, width + 1)
    top, left = rows.astype(int), columns.astype(int)
    down, right = (rows - top)[..., None], (columns - left)[..., None]
    # One gather of 2x2 blocks is twice as fast as four of pixels.
    block = partial(jax.lax.dynamic_slice, padded, slice_sizes=(2, 2 * channels), allow_negative_indices=False)
    blocks = jax.vmap(block)((top.ravel(), left.ravel() * channels)).reshape(*rows.shape, 2, 2 * channels)
    pair = (1 - down) * blocks[..., 0, :] + down * blocks[..., 1, :]
    return (1 - right) * pair[..., :channels] + right * pair[..., channels:]


def nearest(classes: Array, rows: Array, columns: Array) -> Array:
    """Sample (H, W, ...) at fractional places. Outside it lies IGNORE."""
    places = jnp.rint(rows).astype(int), jnp.rint(columns).astype(int)
    return classes.at[places].get(mode="fill", fill_value=IGNORE, wrap_negative_indices=False)
