"""What is not supported is named, with the user's line, before anything is built."""

import inspect

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optimistix
import pytest
from diffrax import PIDController, SaveAt
from every_option import definitions_of
from jax.experimental import hijax
from spring import TIMES, Spring, solve

import odefuse


@jax.custom_vjp
def reversible(x):
    return x


reversible.defvjp(lambda x: (x, None), lambda _, g: (g,))


def trace(field, args=None, solver=None):
    def call(y0):
        return odefuse.diffeqsolve(diffrax.ODETerm(field), solver or diffrax.Tsit5(), 0, 1, 0.1, y0, args).ys.sum()

    return call


@pytest.mark.parametrize(
    ("named", "field"),
    [
        ("'sort'", lambda t, y, _: jnp.sort(y)),
        ("'sort'", lambda t, y, _: 2 * jnp.sort(y)[::-1]),
        ("'while'", lambda t, y, _: jax.lax.while_loop(lambda x: x[0] < 1, jnp.exp, y)),
        ("'tan' on complex", lambda t, y, _: jnp.tan(1j * y).real),
        ("'max' of complex", lambda t, y, _: y * jnp.max(1j * y).real),
        ("apply", lambda t, y, _: y.at[0].apply(jnp.exp)),
        ("error_if", lambda t, y, _: eqx.error_if(y, y[0] > 1, "large")),
        ("bitwise", lambda t, y, _: y.astype(int) & 1),
        ("side effect", lambda t, y, _: (jax.debug.print("{}", t), y)[1]),
        ("'pure_callback'", lambda t, y, _: jax.pure_callback(np.sin, jax.typeof(y), y)),
    ],
)
def test_operations(named, field):
    line = inspect.getsourcelines(field)[1]
    with pytest.raises(odefuse.UnsupportedError, match=f"{named}.*test_refusals.py:{line}"):
        jax.eval_shape(trace(field), jnp.ones(2))


@pytest.mark.parametrize(
    ("named", "options"),
    [
        ("Heun", {"solver": diffrax.Heun()}),
        ("root_finder", {"solver": diffrax.Kvaerno5(root_finder=optimistix.Newton(1e-3, 1e-3))}),
        ("dtmin", {"stepsize_controller": PIDController(1e-3, 1e-3, dtmin=0.1)}),
        ("safety", {"stepsize_controller": PIDController(1e-3, 1e-3, safety=0.5, jump_ts=TIMES)}),
        ("norm", {"stepsize_controller": PIDController(1e-3, 1e-3, norm=optimistix.max_norm)}),
        ("StepTo", {"stepsize_controller": diffrax.StepTo(TIMES)}),
        ("solver_state", {"saveat": SaveAt(t1=True, solver_state=True)}),
        ("real numbers", {"x0": jnp.zeros(1024)}),
        ("made_jump", {"made_jump": True}),
        ("progress_meter", {"progress_meter": diffrax.TextProgressMeter()}),
        ("ImplicitAdjoint", {"adjoint": diffrax.ImplicitAdjoint()}),
    ],
)
def test_options(named, options):
    with pytest.raises(odefuse.UnsupportedError, match=rf"{named}.*spring.py:\d+"):
        solve(odefuse, **options)


def test_derivatives():
    with pytest.raises(odefuse.UnsupportedError, match="custom_vjp"):
        jax.eval_shape(jax.grad(trace(lambda t, y, _: reversible(y))), 1.0)
    with pytest.raises(odefuse.UnsupportedError, match="Rosenbrock"):
        jax.eval_shape(jax.grad(trace(lambda t, y, _: jax.lax.stop_gradient(y), solver=odefuse.Rodas5P())), 1.0)
    with pytest.raises(odefuse.UnsupportedError, match="second derivatives"):
        jax.eval_shape(jax.hessian(trace(lambda t, y, _: y)), 1.0)


def test_only_a_derivative_needs_the_rule_of_a_custom_jvp():
    faulty = jax.custom_jvp(jnp.sin)
    faulty.defjvp(lambda *_: 1 / 0)
    assert "of::sin" in source_of(lambda t, y, _: faulty(y), None)
    with pytest.raises(odefuse.UnsupportedError, match="rule raises ZeroDivisionError"):
        jax.eval_shape(jax.grad(trace(lambda t, y, _: faulty(y))), 1.0)


def test_a_rosenbrock_method_has_derivatives_through_interp():
    field = trace(lambda t, y, _: jnp.interp(y, TIMES, TIMES**2), solver=odefuse.Rodas5P())
    assert jax.eval_shape(jax.grad(field), 1.0).shape == ()


def test_a_composite_primitive_has_values_but_no_derivatives():
    class Doubling(getattr(hijax, "HiPrim", None) or hijax.VJPHiPrimitive):
        def __init__(self, aval):
            self.in_avals, self.out_aval, self.params = (aval,), aval, {}
            super().__init__()

        def expand(self, x):
            return 2 * x

    def field(_t, y, _):
        return Doubling(jax.typeof(y))(y)

    assert source_of(field, None) == source_of(lambda t, y, _: 2 * y, None)
    with pytest.raises(odefuse.UnsupportedError, match=r"derivative through the primitive 'Doubling'.*refusals.py"):
        jax.eval_shape(jax.grad(trace(field)), 1.0)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("increasing or decreasing", {"saveat": SaveAt(ts=TIMES[::-1])}),
        ("between t0 and t1", {"t1": 2.0}),
        (r"\(t1 - t0\) \* dt0", {"dt0": -0.1}),
        ("(?i)non-?finite", {"spring": Spring(np.nan)}),
    ],
)
def test_bad_values(message, options):
    with pytest.raises(RuntimeError, match=message):
        solve(odefuse, **options)


def source_of(field, args):
    return definitions_of(trace(field, args), jnp.ones(3))


def test_the_source_has_no_name_or_value_of_the_users():
    def source(name, scale):
        closed_over = scale * np.array([1.0, 2, 3])
        named = jax.named_call(lambda t, y, args: closed_over * y + args[name] + jnp.sort(args["b"]), name=name)
        return source_of(named, {name: scale, "b": closed_over + 1})

    assert source("a", 1.5) == source("a */ #error $(false)", 2.5)


def test_constant_work_is_left_to_jax_and_needs_no_derivative():
    def field(_t, y, _):
        long = jax.lax.fori_loop(1, 10**6, lambda i, total: total + 1 / i, 0.0)
        return (
            y
            * long
            * jnp.convolve(jnp.sin(jnp.arange(1000.0)), jnp.cos(jnp.arange(500.0)), "same")[3]
            * reversible(1.5)
        )

    assert jax.eval_shape(jax.grad(trace(field)), 1.0).shape == ()


def test_a_term_with_a_control_of_its_own():
    class Twice(diffrax.ODETerm):
        def contr(self, t0, t1):
            return 2 * (t1 - t0)

    with pytest.raises(odefuse.UnsupportedError, match="contr"):
        odefuse.diffeqsolve(Twice(lambda t, y, _: y), diffrax.Tsit5(), 0, 1, 0.1, 1.0)


def test_new_floats_in_args_need_no_build_in_float32():
    with jax.enable_x64(False):
        assert source_of(lambda t, y, a: a * y + y / a, 3.0) == source_of(lambda t, y, a: a * y + y / a, 1e-7)


def test_python_may_branch_on_a_float_in_args():
    assert "of::pow" in source_of(lambda t, y, a: y * jnp.linalg.norm(y, ord=a), 3.0)
    assert "of::sin" in source_of(lambda t, y, a: jnp.sin(y) if a > 0 else y, 1.0)
    assert "of::cos" in source_of(lambda t, y, a: {1.0: jnp.cos}[a](y), 1.0)


def test_concrete_indices_and_zeros_are_structure():
    assert "out[0] = y[2];" in source_of(lambda t, y, order: y[order], jnp.array([2, 0, 1]))
    assert "out[1] = T(0.0);" in source_of(lambda t, y, _: np.diag([2.0, 0, 3]) @ y, None)
