"""Matrix products in the forms that a CPU's bfloat16 instructions run, at twice the speed of float32."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

_NARROWEST = 32  # A narrower product gains nothing.


def product(
    a: Float[Array, "*batch M K"], b: Float[Array, "*batch K N"], dtype: DTypeLike = jnp.float32
) -> Float[Array, "*batch M N"]:
    """Multiplies matrices of one type into `dtype`.

    XLA's bfloat16 kernel for CPUs takes only untransposed operands, and gives only float32. Anything else,
    such as JAX's own gradient, is converted to float32 first.
    """

    def plain(a: Array, b: Array) -> Array:
        return jnp.matmul(a, b, preferred_element_type=dtype)

    if a.dtype != jnp.bfloat16 or min(*a.shape[-2:], b.shape[-1]) < _NARROWEST:
        return plain(a, b)
    return jax.lax.platform_dependent(a, b, cpu=lambda a, b: _on_cpu(a, b).astype(dtype), default=plain)


def transposed(x: Float[Array, "*batch N K"]) -> Float[Array, "*batch K N"]:
    """Transposes an operand of `product`, in a way that keeps the product in bfloat16."""
    if x.dtype != jnp.bfloat16:
        return x.mT
    return jax.lax.platform_dependent(x, cpu=_gathered, default=jnp.matrix_transpose)


@jax.custom_vjp
def _on_cpu(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def _gradients(operands: tuple[Array, Array], result: Array) -> tuple[Array, Array]:
    a, b = operands
    result = result.astype(a.dtype)
    return _on_cpu(result, _gathered(b)).astype(a.dtype), _on_cpu(_gathered(a), result).astype(b.dtype)


@jax.custom_vjp
def _gathered(x: Array) -> Array:
    """Transposes by a gather, since XLA would fold a plain transposition back into the product."""
    return jnp.take(x.mT, jnp.arange(x.shape[-1]), axis=-2, mode="clip")


_on_cpu.defvjp(lambda a, b: (_on_cpu(a, b), (a, b)), _gradients)
# JAX's own gradient of a gather is a scatter, which is slow.
_gathered.defvjp(lambda x: (_gathered(x), None), lambda _, result: (result.mT,))
