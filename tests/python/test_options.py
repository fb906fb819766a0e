"""The same call through diffrax and through odefuse."""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optimistix
import pytest
from diffrax import PIDController, SaveAt, SubSaveAt
from jax.scipy.special import xlogy
from spring import TIGHT, TIMES, Spring, assert_agree, assert_close, solve

import odefuse

ROOTS = optimistix.Newton(1e-12, 1e-12)
CONSTANT = {"stepsize_controller": diffrax.ConstantStepSize(), "dt0": 0.25, "max_steps": 17}


def energy(t, y, spring):
    return {"energy": y["v"] ** 2 + spring.stiffness * y["x"] ** 2, "both": jnp.stack([t, y["x"]])}


SUBS = {"a": SubSaveAt(ts=TIMES[1:], fn=energy), "b": [SubSaveAt(t0=True, t1=True), SubSaveAt(ts=TIMES / 2, t1=True)]}


@pytest.mark.parametrize(
    "options",
    [
        {"saveat": SaveAt(t0=True, ts=TIMES, t1=True, fn=energy)},
        {"saveat": SaveAt(subs=SUBS), "dt0": 0.1},
        {"t0": 3, "t1": 0, "dt0": -0.1, "saveat": SaveAt(ts=TIMES[::-1], t1=True), "max_steps": None},
        {"t0": 1.0, "t1": 1.0, "saveat": SaveAt(t0=True, ts=[1.0, 1.0], t1=True)},
        {"stepsize_controller": PIDController(1e-11, 1e-11, pcoeff=0.3, icoeff=0.3, dcoeff=0.05)},
    ],
)
def test_saving_at_times(options):
    assert_agree(partial(solve, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"saveat": SaveAt(t0=True, steps=True)},
        {
            "saveat": SaveAt(
                subs=[SubSaveAt(steps=5, t1=True), SubSaveAt(steps=4), SubSaveAt(steps=True, ts=TIMES[1:3])]
            )
        },
        {"saveat": SaveAt(steps=True, ts=TIMES[1:], t1=True), "max_steps": 7, "throw": False},
        {"saveat": SaveAt(steps=True, t1=True), "t1": 0.0},
    ],
)
def test_constant_steps_are_the_same_steps(options):
    ours = assert_agree(partial(solve, **CONSTANT | options), 1e-12)
    assert_close(ours.stats, solve(diffrax, **CONSTANT | options).stats)


def test_dense_output():
    def call(library):
        def at(t1, dt0):
            solution = solve(library, t1=t1, **CONSTANT | {"dt0": dt0}, saveat=SaveAt(dense=True))
            times = t1 * jnp.array([0, 0.123, 0.5, 0.77, 1])
            values = jax.vmap(solution.evaluate)(times), jax.vmap(solution.derivative)(times[1:-1])
            return values, jnp.isnan(solution.evaluate(2 * t1)["x"])

        return jax.vmap(at)(jnp.array([3.0, -1.0]), jnp.array([0.25, -0.125]))

    assert_agree(call, 1e-11)


def test_failure_keeps_what_was_reached():
    saveat = SaveAt(ts=TIMES, t1=True)
    failed = solve(odefuse, saveat=saveat, max_steps=30, throw=False)
    assert failed.result == diffrax.RESULTS.max_steps_reached
    assert failed.stats["num_steps"] == 30
    reached = np.isfinite(failed.ts)
    assert list(reached) == [True] * reached.sum() + [False] * (7 - reached.sum()) and 1 < reached.sum() < 7
    assert_close(failed.ys["x"][reached], solve(diffrax, saveat=SaveAt(ts=failed.ts[reached])).ys["x"])
    assert (failed.ys["x"][~reached] == np.inf).all()
    with pytest.raises(Exception, match="maximum number of solver steps"):
        solve(odefuse, saveat=saveat, max_steps=30)


def test_each_trajectory_has_its_own_tolerance_and_first_step():
    def steps(rtol, dt0):
        return solve(odefuse, dt0=dt0, stepsize_controller=PIDController(rtol, rtol)).stats["num_steps"]

    rtols, firsts = jnp.array([1e-3, 1e-3, 1e-9]), jnp.array([0.1, 1e-30, 0.1])
    counts = jax.vmap(steps)(rtols, firsts)
    assert list(counts) == list(map(steps, rtols, firsts))
    assert counts[0] + 10 < min(counts[1:])


def test_jumps_step_times_and_dtmax():
    """A pulse that is missed unless its times are declared."""

    def call(library, start=1.0, dtmax=1.0):
        controller = PIDController(1e-10, 1e-10, dtmax=dtmax, jump_ts=start + jnp.array([0, 1e-3]), step_ts=[0.0, 2.0])
        term = diffrax.ODETerm(lambda t, y, start: jnp.where((t >= start) & (t < start + 1e-3), 1e3, 0) - y)
        return library.diffeqsolve(term, diffrax.Dopri5(), 0, 2, 0.1, 0.0, start, stepsize_controller=controller)

    exact = 1e3 * np.expm1(1e-3) / np.e
    assert_close(assert_agree(call).ys[0], exact)
    assert call(odefuse, dtmax=0.001).stats["num_accepted_steps"] >= 2000
    assert_close(jax.grad(lambda start: call(odefuse, start).ys[0])(1.0), exact)


def test_gradient_by_a_jump_on_a_step_time_and_a_cutoff():
    def end(stop):
        term = diffrax.ODETerm(lambda t, y, stop: jnp.where(t < stop, 1.0, 0) - y)
        controller = PIDController(1e-9, 1e-9, jump_ts=stop[None], step_ts=[0.5])
        solver = odefuse.switch_at(diffrax.Tsit5(), stop, diffrax.Tsit5())
        return odefuse.diffeqsolve(term, solver, 0, 2, None, 0.0, stop, stepsize_controller=controller).ys[0]

    assert_close(jax.grad(end)(jnp.array(0.5)), np.exp(-1.5))


@pytest.mark.parametrize("jumps", [[0.0, 1, 2, 3], [1.0] * 4])
def test_gradient_by_a_control_that_jumps_at_the_end(jumps):
    term = diffrax.ODETerm(lambda t, y, control: control[jnp.floor(t).astype(int)])
    controller = PIDController(1e-9, 1e-9, jump_ts=jumps)

    def end(control, t0, t1):
        return odefuse.diffeqsolve(term, diffrax.Tsit5(), t0, t1, None, 1.0, control, stepsize_controller=controller).ys

    gradient = jax.jacrev(end)
    assert_close(gradient(jnp.zeros(4), 0.0, 2.0), np.array([[1.0, 1, 0, 0]]))
    assert_close(gradient(jnp.zeros(4), 2.0, 0.0), np.array([[-1.0, -1, 0, 0]]))


def crossing(t, y, args, **_):
    return y["x"] + 0.5


def slowing(t, y, args, **_):
    return (y["v"] > 0.5) & (t >= 0)


EVENT = diffrax.Event({"crossing": crossing, "comparison": slowing}, ROOTS, {"crossing": False, "comparison": None})


def test_events():
    saveat = SaveAt(t0=True, ts=TIMES, t1=True)
    stopped = assert_agree(partial(solve, event=EVENT, saveat=saveat, t1=jnp.inf))
    assert stopped.result == diffrax.RESULTS.event_occurred and stopped.event_mask["crossing"]
    assert_agree(partial(solve, event=EVENT, saveat=SaveAt(ts=TIMES / 3, t1=True), t1=1.0))
    # diffrax ends on the step in which a comparison changes, and odefuse where it does.
    compared = solve(odefuse, x0=-0.4, spring=Spring(9.0), event=EVENT, saveat=saveat)
    assert compared.event_mask["comparison"] and not compared.event_mask["crossing"]
    assert_close(compared.ys["v"][2], 0.5)


def test_an_infinite_threshold_turns_an_event_off():
    event = diffrax.Event([lambda t, y, args, **_: y - args, lambda t, y, args, **_: -y < -args], ROOTS)

    def end(level):
        term = diffrax.ODETerm(lambda t, y, _: y)
        return odefuse.diffeqsolve(term, diffrax.Tsit5(), 0, 1, 0.01, 1.0, level, event=event).ys[0]

    assert_close(jax.vmap(end)(jnp.array([2, jnp.inf])), np.array([2, np.e]))


def test_gradient_of_an_event():
    def loss(library, spring, t0):
        solution = solve(library, t0, spring=spring, event=diffrax.Event(crossing, ROOTS), saveat=SaveAt(t1=True))
        return solution.ts[0] + solution.ys["v"][0] ** 2

    assert_agree(lambda library: jax.grad(lambda k, t0: loss(library, Spring(k), t0), (0, 1))(2.0, 0.1), 1e-6)


@pytest.mark.filterwarnings("ignore:Complex dtype support")
def test_complex_float32_states_and_an_implicit_method():
    def call(library):
        term = diffrax.ODETerm(lambda t, y, w: (1j * w * y[0] - y[0], jnp.abs(y[0]).sum()))
        # diffrax takes no mixture of real and complex leaves, and its implicit methods fail on abs.
        solver = diffrax.Kvaerno3() if library is odefuse else diffrax.Tsit5()
        y0 = jnp.array([1, 2j]), jnp.zeros((), float if library is odefuse else complex)
        controller = PIDController(1e-5, 1e-6)
        return library.diffeqsolve(term, solver, 0, 1, None, y0, 3.0, stepsize_controller=controller).ys

    with jax.enable_x64(False):
        exact = np.complex64(np.exp(3j - 1) * np.array([[1, 2j]])), np.float32([3 - 3 / np.e])
        assert_close(call(odefuse), exact, 1e-4)
        assert_close(call(odefuse)[0], call(diffrax)[0], 1e-3)


def test_python_floats_are_combined_in_double_precision_and_a_save_time_may_be_infinite():
    def rate(hbar, mass, wavenumber, charge):
        return hbar**2 / (2 * mass) * wavenumber**2 / charge

    constants = 1.054e-34, 9.109e-31, 5e9, 1.602e-19
    with jax.enable_x64(False):
        ys = odefuse.diffeqsolve(
            diffrax.ODETerm(lambda t, y, args: -rate(*args) * y),
            diffrax.Tsit5(),
            0,
            jnp.inf,
            None,
            1.0,
            constants,
            saveat=SaveAt(ts=jnp.array([1, jnp.inf])),
            stepsize_controller=PIDController(1e-6, 1e-8),
            event=diffrax.Event(lambda t, y, args, **_: y - 0.1),
        ).ys
    np.testing.assert_allclose(ys, [np.exp(-rate(*constants)), np.inf], rtol=1e-5)


def test_switches():
    """y' = -k (y - cos t) - sin t has the solution cos t. It is stiff before t = 1 only."""
    term = diffrax.ODETerm(lambda t, y, _: -1e8 * jnp.maximum(1 - t, 0) ** 3 * (y - jnp.cos(t)) - jnp.sin(t))

    def call(cutoff):
        solver = odefuse.switch_at(diffrax.Kvaerno5(), cutoff, odefuse.auto_switch(odefuse.Vern7(), odefuse.Rodas5P()))
        return odefuse.diffeqsolve(term, solver, 0, 3, None, 1.0, saveat=SaveAt(ts=TIMES), stepsize_controller=TIGHT)

    solutions = jax.vmap(call)(jnp.array([0.0, 1.0, 3.0]))
    assert_close(solutions.ys, jnp.tile(jnp.cos(TIMES), (3, 1)), 1e-8)
    assert len(set(solutions.stats["num_steps"].tolist())) == 3


@pytest.mark.filterwarnings("ignore:Complex dtype support")
def test_awkward_points_of_a_vector_field():
    """Cuts, ties, a branch that is not taken, and an exponent whose own derivative would be NaN."""
    background = solve(diffrax, saveat=SaveAt(dense=True), stepsize_controller=PIDController(1e-3, 1e-3), max_steps=16)

    def first(library, t, y, args):
        p, power, one = args
        z, x = 1 - one * (2 + t), p * (1 + t)
        kinks = [jnp.logaddexp(0.0, x), jax.nn.relu(x), jnp.maximum(x, 0), jnp.abs(x), xlogy(x, 2 + t)]
        cuts = [jnp.sqrt(z).imag, jnp.log(z).imag]
        if library is diffrax:  # XLA may turn the imaginary part +0 into -0.
            cuts = [jnp.abs(cut) for cut in cuts]
        branch = jax.lax.cond(p > 0, lambda: y[0] / p + jnp.sqrt(p - 1), lambda: y[0] * p)
        held = p * jax.lax.stop_gradient(1e-300 * (1 + t)) * 1e300
        return jnp.array([*kinks, *cuts, branch, held, (p - 1 - t) ** power, background.evaluate(t)["x"]])

    def ends(library, p):
        terms = diffrax.MultiTerm(diffrax.ODETerm(partial(first, library)), diffrax.ODETerm(lambda t, y, args: -y))
        return library.diffeqsolve(terms, diffrax.Tsit5(), 0, 1, 0.125, jnp.ones(11), (p, 2.0, 1 + 0j)).ys

    assert_agree(lambda library: (ends(library, 0.0), jax.jacrev(partial(ends, library))(0.0)), 1e-11)
