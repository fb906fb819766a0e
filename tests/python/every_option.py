"""A solve that uses most of the bridge. Run as a program, it prints that solve's C++ source."""

import diffrax
import jax
import jax.numpy as jnp
from spring import TIMES, Spring, solve

import odefuse
from odefuse import _source


def stop(time, state, spring, **_):
    return state["x"] + 0.5


def positions(stiffness, force):
    solver = odefuse.switch_at(diffrax.Kvaerno3(), stiffness / 4, diffrax.Tsit5())
    controller = diffrax.PIDController(1e-8, 1e-8, dtmax=0.5, jump_ts=jnp.array([2 / 3]))
    options = {"stepsize_controller": controller, "event": diffrax.Event(stop), "saveat": diffrax.SaveAt(ts=TIMES)}
    xs = solve(odefuse, spring=Spring(stiffness, force), solver=solver, **options).ys["x"]
    return jnp.where(jnp.isfinite(xs), xs, 0)


def definitions_of(function, *arguments):
    def problems(jaxpr):
        yield from (eqn.params["problem"] for eqn in jaxpr.eqns if "problem" in eqn.params)
        for inner in jax.extend.core.subjaxprs(jaxpr):
            yield from problems(inner)

    (problem,) = problems(jax.make_jaxpr(function)(*arguments).jaxpr)
    return _source.definitions(problem)


def source():
    return _source.handler(definitions_of(positions, 2.0, jnp.zeros(4)))


if __name__ == "__main__":
    print(source())
