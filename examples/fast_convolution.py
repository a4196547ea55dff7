"""The convolution on its own: a stand-in for jax.lax's, derivatives included."""

import jax
import jax.numpy as jnp

from jaxseg.ops import conv2d

x = jax.random.normal(jax.random.key(0), (2, 32, 32, 64))
kernel = jax.random.normal(jax.random.key(1), (3, 3, 64, 64)) / 24


def native(x, kernel):
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def hessian_vector_product(conv):
    gradient = jax.grad(lambda kernel: jnp.tanh(conv(x, kernel)).sum())
    return jax.jit(lambda kernel: jax.jvp(gradient, (kernel,), (kernel,))[1])(kernel)


fast, plain = hessian_vector_product(conv2d), hessian_vector_product(native)
error = float(abs(fast - plain).max() / abs(plain).max())
print(f"relative difference {error:.0e}")
