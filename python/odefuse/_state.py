"""A pytree of real or complex arrays as one real vector."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

MOST_STATES = 1024  # the library's limit


class Layout(eqx.Module):
    """A complex leaf has its real parts first, and then its imaginary ones."""

    structure: Any = eqx.field(static=True)
    leaves: tuple[jax.ShapeDtypeStruct, ...] = eqx.field(static=True)
    dtype: Any = eqx.field(static=True)

    def __init__(self, y: Any) -> None:
        leaves, self.structure = jax.tree.flatten(y)
        self.leaves = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves)
        self.dtype = max((np.finfo(x.dtype).dtype for x in leaves), key=lambda dtype: dtype.itemsize, default=float)

    def flatten(self, tree: Any) -> Array:
        """As in diffrax, a leaf of `tree` is broadcast to the state's."""
        pieces = []
        for x, leaf in zip(self.structure.flatten_up_to(tree), self.leaves, strict=True):
            if jnp.iscomplexobj(x) and leaf.dtype.kind != "c":
                raise ValueError("the vector field is complex where y0 is real; make y0 complex")
            flat = jnp.broadcast_to(x, leaf.shape).ravel()
            pieces += [jnp.real(flat), jnp.imag(flat)] if leaf.dtype.kind == "c" else [flat]
        return jnp.concatenate([piece.astype(self.dtype) for piece in pieces])

    def unflatten(self, vectors: Array) -> Any:
        """`vectors` may have leading axes."""
        leaves, first = [], 0
        for leaf in self.leaves:
            size, parts = math.prod(leaf.shape), []
            for _ in range(2 if leaf.dtype.kind == "c" else 1):
                parts.append(vectors[..., first : first + size].reshape(*vectors.shape[:-1], *leaf.shape))
                first += size
            leaves.append((jax.lax.complex(*parts) if len(parts) == 2 else parts[0]).astype(leaf.dtype))
        return self.structure.unflatten(leaves)
