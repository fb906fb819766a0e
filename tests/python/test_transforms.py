"""jit, vmap, shard_map and derivatives, against diffrax."""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec
from spring import TIMES, Spring, assert_agree, assert_close, solve

import odefuse
from odefuse import _build

STIFFNESSES = jnp.array([1.0, 2.0, 3.0, 4.0])
FORCES = jnp.sin(jnp.arange(12.0)).reshape(3, 4)
# t0, t1, x0, the stiffness, the table and the save times. The first of those is t0.
POINT = (0.0, 3.2, 1.0, 2.0, FORCES[0], TIMES)


def positions(library, adjoint=None):
    def call(t0, t1, x0, stiffness, force, times):
        options = {"saveat": diffrax.SaveAt(t0=True, ts=times, t1=True)} | ({"adjoint": adjoint} if adjoint else {})
        return solve(library, t0, t1, None, x0, Spring(stiffness, force), **options).ys["x"]

    return call


def of_data(library):
    return lambda stiffness, force: positions(library)(*POINT[:3], stiffness, force, TIMES)


def nested(function):
    return jax.vmap(jax.vmap(function, (0, None)), (None, 0))


def test_nested_vmaps_are_one_call_that_copies_no_table():
    assert_agree(lambda library: nested(of_data(library))(STIFFNESSES, FORCES))
    text = jax.jit(nested(of_data(odefuse))).lower(STIFFNESSES, FORCES).as_text()
    (call,) = [line for line in text.splitlines() if "custom_call @odefuse" in line]
    assert "tensor<3x1x4x1xf64>" in call and "tensor<3x4x4x1xf64>" not in call
    assert jax.vmap(lambda k: solve(odefuse, spring=Spring(k), throw=False))(STIFFNESSES[:0]).ts.shape == (0, 6)


def test_new_values_need_no_build():
    solve(odefuse)
    builds = _build.target.cache_info().misses
    controller = diffrax.PIDController(1e-5, 1e-7)
    solve(odefuse, -1.0, 4.0, 0.3, 2.0, Spring(7.0, FORCES[1]), stepsize_controller=controller, max_steps=999)
    solve(odefuse, saveat=diffrax.SaveAt(ts=TIMES[:3]))
    assert _build.target.cache_info().misses == builds


@pytest.fixture(scope="module")
def jacobian():
    return jax.jacfwd(positions(diffrax, diffrax.ForwardMode()), range(6))(*POINT)


def test_forward_mode(jacobian):
    assert_close(jax.jacfwd(positions(odefuse), range(6))(*POINT), jacobian, 1e-6)


def test_reverse_mode(jacobian):
    assert_close(jax.jacrev(positions(odefuse, diffrax.ForwardMode()), range(6))(*POINT), jacobian, 1e-6)


def whole_gradient(library):
    """By every input, so that it shares its build with the other tests."""
    call = jax.vmap(positions(library), (None, None, None, 0, None, None))
    return jax.grad(lambda *xs: jnp.sum(call(*xs) ** 2), range(6))


def test_gradient_of_a_vmap_inside_a_vmap():
    def call(library):
        # The gradient by t0 is left out: diffrax's is 0.2% off its own difference quotient here.
        return jax.vmap(whole_gradient(library), (None,) * 4 + (0, None))(*POINT[:3], STIFFNESSES, FORCES, TIMES)[1:]

    assert_agree(call, 1e-6)


def test_a_vmap_over_pullbacks_but_not_over_gains():
    def pullback(stiffness):
        return jax.vjp(positions(odefuse), *POINT[:3], stiffness, *POINT[4:])[1]

    ones = jnp.ones(len(TIMES) + 2)
    together = jax.vmap(lambda pull: pull(ones))(jax.vmap(pullback)(STIFFNESSES))
    assert_close(jax.tree.map(lambda x: x[2], together), pullback(STIFFNESSES[2])(ones), 1e-12)
    controller = partial(diffrax.PIDController, 1e-3, 1e-3)
    with pytest.raises(Exception, match="icoeff and dcoeff must be the same"):
        jax.vmap(lambda gain: solve(odefuse, stepsize_controller=controller(icoeff=gain)))(STIFFNESSES / 4)


def test_a_failed_trajectory_that_the_loss_leaves_out_adds_nothing():
    def loss(t0, t1, x0, stiffnesses, force):
        solutions = jax.vmap(lambda k: solve(odefuse, t0, t1, None, x0, Spring(k, force), throw=False))(stiffnesses)
        return jnp.where((solutions.result == diffrax.RESULTS.successful)[:, None], solutions.ys["x"], 0).sum()

    gradient = jax.grad(loss, range(5))
    both, alone = (gradient(*POINT[:3], jnp.array(ks), FORCES[0]) for ks in ([2.0, 1e9], [2.0]))
    assert_close(both, (*alone[:3], jnp.append(alone[3], 0), alone[4]), 1e-12)


@pytest.mark.skipif(jax.default_backend() != "cpu" and jax.device_count() < 2, reason="there is one GPU")
def test_shard_map():
    mesh = jax.make_mesh((2,), ("devices",), (AxisType.Auto,))
    call = jax.vmap(positions(odefuse), (None, None, None, 0, None, None))
    split = PartitionSpec("devices")
    sharded = jax.shard_map(
        call, mesh=mesh, in_specs=(*[PartitionSpec()] * 3, split, *[PartitionSpec()] * 2), out_specs=split
    )
    point = (*POINT[:3], STIFFNESSES, *POINT[4:])
    np.testing.assert_array_equal(jax.jit(sharded)(*point), call(*point))
    gradient = jax.jit(jax.grad(lambda *xs: jnp.sum(sharded(*xs) ** 2), range(6)))(*point)
    assert_close(gradient, whole_gradient(odefuse)(*point), 1e-12)


def test_gradient_of_dense_output_and_steps():
    def loss(library, t0, t1, x0, stiffness, force):
        saveat = diffrax.SaveAt(dense=True, ts=TIMES[1:2])
        solution = solve(library, t0, t1, None, x0, Spring(stiffness, force), saveat=saveat, max_steps=512)
        return solution.evaluate(1e-3)["x"] + solution.evaluate(2.1)["v"] * solution.ys["x"][0]

    assert_agree(lambda library: jax.grad(lambda *xs: loss(library, *xs), range(5))(*POINT[:5]), 1e-6)


def test_the_output_is_not_copied():
    term = diffrax.ODETerm(lambda _t, y, k: -k * y)

    def call(k):
        saveat = diffrax.SaveAt(ts=jnp.linspace(1, 2, 500), t1=True)
        controller = diffrax.PIDController(1e-6, 1e-6)
        return odefuse.diffeqsolve(
            term, diffrax.Tsit5(), -k, 2, None, jnp.ones(50), k, saveat=saveat, stepsize_controller=controller
        ).ys

    memory = jax.jit(jax.vmap(call)).lower(jnp.ones(100)).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 0.05 * memory.output_size_in_bytes
