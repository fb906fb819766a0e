"""One problem for most tests, so that they share their builds: a spring under a tabulated force."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import odefuse

TIGHT = diffrax.PIDController(rtol=1e-11, atol=1e-11)
TIMES = jnp.array([0, 0.4, 1.1, 1.1, 2.5, 3])
ROWS = np.linspace(-1, 4, 4)
AT_TIMES = diffrax.SaveAt(ts=TIMES)


class Spring(eqx.Module):
    stiffness: float = 2.0
    force: jax.Array = eqx.field(default_factory=lambda: jnp.array([0.0, 0.5, -0.2, 0.3]))
    name: str = "any text, even */ or $(this)"


def field(t, y, spring):
    return {"x": y["v"], "v": jnp.interp(t, ROWS, spring.force) - spring.stiffness * y["x"]}


def solve(library, t0=0.0, t1=3.0, dt0=None, x0=1.0, spring=None, solver=None, **options):
    # diffrax does not control the error of its derivatives, which is large in a step across a row of the table.
    controller = diffrax.ClipStepSizeController(TIGHT, step_ts=ROWS) if library is diffrax else TIGHT
    options = {"saveat": AT_TIMES, "stepsize_controller": controller} | options
    term, y0 = diffrax.ODETerm(field), {"x": x0, "v": 0.25}
    return library.diffeqsolve(term, solver or diffrax.Tsit5(), t0, t1, dt0, y0, spring or Spring(), **options)


def assert_close(ours, theirs, tolerance=1e-7):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    for (path, a), b in zip(jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, tolerance, tolerance, equal_nan=False, err_msg=str(path), strict=True)


def assert_agree(call, tolerance=1e-7):
    """`call(library)` gives the same through both. Returns ours."""
    ours, theirs = call(odefuse), call(diffrax)
    if isinstance(ours, diffrax.Solution):
        assert ours.stats.keys() == theirs.stats.keys()
        assert_close(*([x.t0, x.t1, x.ts, x.ys, x.result, x.event_mask] for x in (ours, theirs)), tolerance)
    else:
        assert_close(ours, theirs, tolerance)
    return ours
