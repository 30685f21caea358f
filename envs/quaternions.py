"""Quaternions in torch, wxyz. Few large operations, since each small one slows every step."""

from functools import cache

import torch
from torch import Tensor

WXYZ, XYZW = [3, 0, 1, 2], [1, 2, 3, 0]
"""The columns that take Isaac Lab's order to ours, and ours to Isaac Lab's."""


@cache
def _tables(device: torch.device) -> tuple[Tensor, Tensor]:
    """Both a product and a matrix are linear in the 16 products of two quaternions' components."""
    product = torch.zeros(4, 4, 4)
    for i in range(4):
        for j in range(4):
            negative = i and j and (i == j or (j - i) % 3 == 2)
            product[i, j, i ^ j] = -1 if negative else 1
    conjugate = torch.tensor([1.0, -1, -1, -1], device=product.device)
    matrix = torch.einsum("ick,kjr,j->ijrc", product, product, conjugate)[:, :, 1:, 1:]
    return product.reshape(16, 4).to(device), matrix.reshape(16, 9).to(device)


def multiply(a: Tensor, b: Tensor) -> Tensor:
    return (a[..., :, None] * b[..., None, :]).flatten(-2) @ _tables(a.device)[0]


def inverse(quat: Tensor) -> Tensor:
    return torch.cat([quat[..., :1], -quat[..., 1:]], dim=-1)


def matrix(quat: Tensor) -> Tensor:
    products = (quat[..., :, None] * quat[..., None, :]).flatten(-2)
    return (products @ _tables(quat.device)[1]).unflatten(-1, (3, 3))


def rotate(quat: Tensor, vector: Tensor) -> Tensor:
    return (matrix(quat) * vector[..., None, :]).sum(-1)


def about_z(angle: Tensor) -> Tensor:
    zero = torch.zeros_like(angle)
    return torch.stack([(angle / 2).cos(), zero, zero, (angle / 2).sin()], dim=-1)
