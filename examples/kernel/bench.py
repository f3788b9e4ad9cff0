"""The kernel against PyTorch, which is its baseline and its reference."""

from square_t import square_t

import benchfw

register = benchfw.register_function({"x": "N,N"}, set={"N": [512, 2048], "block": 16})


@register
def pytorch(ops, x):
    return ops.contiguous((x * x).T)


@register
def mine(x, block):
    return square_t(x, block)
