"""Seeded random programs against JAX itself. With x' = 0 and z' = program(x), one step gives z = program(x).

ODEFUSE_TEST_SEEDS=10 runs more of them.
"""

import os

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from operations import OPERATIONS

import odefuse

INPUTS = 8
POINTS = 24


def random_program(random):
    """Each operation once, in any order, on inputs and on earlier results."""
    names = random.permutation(list(OPERATIONS))
    picks = [random.permutation(INPUTS + n)[:8] for n in range(len(names))]
    weights = random.uniform(0.2, 1, 16)

    def program(x, data):
        pool, results = list(x), {}
        for name, chosen in zip(names, picks, strict=True):
            a, b = jnp.stack([pool[i] for i in chosen]).reshape(2, 4)
            values = jnp.ravel(OPERATIONS[name](a, b, data)).astype(float)
            results[str(name)] = values @ weights[: len(values)]
            pool.append(jnp.sin(results[name] + x[len(pool) % INPUTS]))
        return results

    return program


@pytest.fixture(scope="module", params=range(int(os.environ.get("ODEFUSE_TEST_SEEDS", 1))))
def case(request):
    random = np.random.default_rng(request.param)
    program = random_program(random)
    shapes = {"vector": 4, "line": 9, "plane": (5, 6), "cube": (3, 4, 2)}
    floats = {name: random.normal(size=shape) for name, shape in shapes.items()}
    floats |= {"scale": 1.3, "grid": np.sort(random.uniform(-0.9, 0.9, 9))}
    others = {"flags": np.array([True, False]), "order": np.array([3, 1, 1, 0])}

    def in_jax(x, data):
        return program(x, data | others)

    def field(_t, y, data):
        return jnp.zeros(INPUTS), program(y[0], data)

    def in_odefuse(x, data):
        y0 = x, dict.fromkeys(OPERATIONS, 0.0)
        ys = odefuse.diffeqsolve(diffrax.ODETerm(field), diffrax.Tsit5(), 0, 1, 1, y0, data | others).ys
        return {name: z[0] for name, z in ys[1].items()}

    def compare(transform):
        xs = random.uniform(-1, 1, (POINTS, INPUTS))
        ours, theirs = (jax.jit(jax.vmap(transform(f), (0, None)))(xs, floats) for f in (in_odefuse, in_jax))
        for (path, a), b in zip(jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs), strict=True):
            assert np.isfinite(b).all()
            np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-9, err_msg=str(path))

    return compare


def test_values(case):
    case(lambda f: f)


def test_forward_mode(case):
    case(lambda f: lambda *xs: jax.jvp(f, xs, jax.tree.map(jnp.cos, xs))[1])


def test_reverse_mode(case):
    case(lambda f: jax.grad(lambda *xs: sum(jnp.sin(z) for z in f(*xs).values()), (0, 1)))


def test_constants_have_the_values_that_jax_gives_them():
    key = jax.random.key(0)

    def constants():
        grid = jnp.linspace(0, 1, 11, dtype="float32")
        return {
            "masks": jnp.array([grid >= 0.1, grid < 0.6, grid == 0.2, jnp.arange(11, dtype="float32") / 10 >= 0.3]).sum(
                1
            ),
            "wrapped": jnp.append(jnp.arange(1, 3) * 6364136223846793005 % 1000, jnp.arange(-3, -2).astype("uint8")),
            "chained": jnp.sort(jnp.linalg.eigvalsh(jnp.diag(jnp.arange(2.0, 0, -1)))),
        }

    def field(_t, y, _):
        return constants() | {"random": jax.random.normal(key, (2, 2)) @ (1 + 0 * y["random"])}

    expected = constants() | {"random": jax.random.normal(key, (2, 2)).sum(1)}
    y0 = jax.tree.map(lambda x: jnp.zeros(x.shape), expected)
    ys = odefuse.diffeqsolve(diffrax.ODETerm(field), diffrax.Tsit5(), 0, 1, 1, y0).ys
    for name, value in expected.items():
        np.testing.assert_allclose(ys[name][0], value, rtol=1e-12, err_msg=name)
