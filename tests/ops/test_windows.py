import jax
import pytest

from jaxseg.ops import direct, shifted
from jaxseg.ops.windows import WindowGeometry, windows
from tests.arrays import assert_close, normal, quickly


@pytest.mark.parametrize(
    "geometry",
    [WindowGeometry((9,), (4,), 3, 1), WindowGeometry((5, 4, 7), (3, 1, 2), 2), WindowGeometry((3, 4, 5), (2, 2, 3))],
    ids=str,
)
def test_windows_and_their_transpose_serve_any_number_of_axes(geometry):
    x, kernel, cotangent = normal(2, *geometry.image, 3), normal(*geometry.window, 3, 2), normal(2, *geometry.output, 2)

    def by_windows(x, kernel):
        y = sum(seen @ kernel[place] for seen, place in zip(windows(x, geometry), geometry.places, strict=True))
        return y, shifted.input_gradient(cotangent, kernel, geometry), shifted.kernel_gradient(x, cotangent, geometry)

    def by_xla(x, kernel):
        y, pull_back = jax.vjp(lambda x, kernel: direct.convolve(x, kernel, geometry), x, kernel)
        return y, *pull_back(cotangent)

    assert_close(quickly(by_windows)(x, kernel), quickly(by_xla)(x, kernel))
