"""Under `shard_map`, the type of a value says over which axes of the mesh it varies."""

from typing import Any

import jax
from jax import Array


def varying_like(x: Any, *avals: Any) -> Any:
    missing = {axis for aval in avals for axis in aval.mat.varying} - jax.typeof(x).mat.varying
    return jax.lax.pcast(x, tuple(sorted(missing, key=str)), to="varying") if missing else x


def varying_alike(arrays: list[Array]) -> list[Array]:
    avals = [jax.typeof(x) for x in arrays]
    return [varying_like(x, *avals) for x in arrays]
