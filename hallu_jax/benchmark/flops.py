"""Counting a function's work. The compiler's own count takes a loop once and cuDNN's calls as free."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core
from jax.interpreters import partial_eval

# How many products the size of `query . key` each of cuDNN's calls stands for.
_ATTENTION_PRODUCTS = {"dot_product_attention_fwd_wrapper": 2, "dot_product_attention_bwd_wrapper": 4}


def count_flops(function: Callable[..., Any], *arguments: Any) -> int:
    """Of the matrix products that reach an output, padding and recomputation included. Shapes are enough."""
    jaxpr = jax.make_jaxpr(function)(*arguments).jaxpr
    return _count(partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0])


def _count(jaxpr: core.Jaxpr) -> int:
    return sum(map(_of_equation, jaxpr.eqns))


def _of_equation(equation: Any) -> int:
    name = equation.primitive.name
    if name == "dot_general":
        (summed, _), _ = equation.params["dimension_numbers"]
        depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
        return 2 * equation.outvars[0].aval.size * depth
    if name in _ATTENTION_PRODUCTS:
        query, key = (each.aval for each in equation.invars[:2])
        return 2 * _ATTENTION_PRODUCTS[name] * query.size * key.shape[1]
    inner = sum(map(_count, core.jaxprs_in_params(equation.params)))
    return inner * equation.params["length"] if name == "scan" else inner
