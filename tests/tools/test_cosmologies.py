"""The example of a bank of paths, against SciPy on equations in other variables."""

import os
import subprocess

import numpy as np
import pytest
from scipy.integrate import solve_ivp

PHOTONS, NEUTRINOS, LENGTH, ONSET = 2.473e-5, 1.710e-5, 2997.92458, -7.6


@pytest.fixture(scope="module")
def printed():
    run = subprocess.run([os.environ["ODEFUSE_COSMOLOGIES"]], capture_output=True, text=True, check=True, timeout=300)
    return np.loadtxt(run.stdout.splitlines())


def background(baryons, cold):
    """Returns a function of ln a that gives the conformal Hubble rate, conformal time, opacity and sound speed."""
    radiation, matter = PHOTONS + NEUTRINOS, baryons + cold
    hydrogen = 0.755 * 1.123e-5 * baryons

    def hubble(a):
        return np.sqrt(radiation / a**2 + matter / a + (0.6736**2 - matter - radiation) * a**2) / LENGTH

    def capture(kelvin):
        return 2.328e-14 * np.sqrt(157803 / kelvin) * np.log(157803 / kelvin)

    def atoms(x, state):
        ionised, gas = state
        a = np.exp(x)
        rate, n, light = 9.7156e-15 * hubble(a) / a, hydrogen / a**3, 2.7255 / a
        saha = capture(light) * 2.4147e15 * light**1.5
        trapping = 7.148e-17 * n * (1 - ionised) / rate
        branching = (1 + 8.227 * trapping) / (1 + (8.227 + saha * np.exp(-157803 / 4 / light)) * trapping)
        net = saha * np.exp(-157803 / light) * (1 - ionised) - capture(gas) * n * ionised**2
        return [
            branching * net / rate,
            4.9147e-22 * light**4 * ionised / (1 + ionised) * (light - gas) / rate - 2 * gas,
        ]

    tight = {"rtol": 1e-10, "atol": 1e-20, "dense_output": True}
    late = solve_ivp(atoms, (ONSET, 0), [1, 2.7255 * np.exp(-ONSET)], "Radau", **tight).sol
    early = LENGTH * np.exp(-30) / np.sqrt(radiation)
    time = solve_ivp(lambda x, _: [1 / hubble(np.exp(x))], (-30, 0), [early], "DOP853", **tight).sol

    def at(x):
        a = np.exp(x)
        ionised, gas = late(x) if x > ONSET else (1, 2.7255 / a)
        return hubble(a), time(x)[0], 6.6525e-25 * 3.0857e24 * hydrogen * ionised / a**2, 1.004e-13 * gas

    return at


def solve_mode(k, baryons, cold):
    """The equations of Ma and Bertschinger 1995, as a matrix."""
    at = background(baryons, cold)
    y = np.eye(45)
    f, g, n = y[5:18], y[18:29], y[29:45]

    def matrix(x, _):
        hubble, tau, opacity, sound = at(x)
        q, a = 1.5 / LENGTH**2 / np.exp(x), np.exp(x)
        h = 2 * (k**2 * y[1] + q * (cold * y[2] + baryons * y[3] + (PHOTONS * f[0] + NEUTRINOS * n[0]) / a)) / hubble
        eta = q * (baryons * y[4] + 4 / 3 * (PHOTONS * f[1] + NEUTRINOS * n[1]) / a) / k**2
        drag, source = opacity * (f[1] - y[4]), opacity * (f[2] + g[0] + g[2])

        def stream(z, first):
            ell = np.arange(first, len(z) - 1)[:, None]
            return [
                *(k * (ell * z[first - 1 : -2] - (ell + 1) * z[first + 1 :]) / (2 * ell + 1)),
                k * z[-2] - len(z) * z[-1] / tau,
            ]

        def fluid(z):
            shear = 8 / 15 * z[1] - 0.6 * k * z[3] + 4 / 15 * h + 1.6 * eta
            return [-4 / 3 * z[1] - 2 / 3 * h, k**2 * (z[0] / 4 - z[2] / 2), shear, *stream(z, 3)]

        gas = -hubble * y[4] + sound * k**2 * y[3] + 4 * PHOTONS / (3 * baryons * a) * drag
        rows = np.array([h, eta, -h / 2, -y[4] - h / 2, gas, *fluid(f), -k * g[1], *stream(g, 1), *fluid(n)])
        rows[6] -= drag
        rows[7:29] -= opacity * y[7:29]
        rows[[7, 18, 20]] += np.outer([0.1, 0.5, 0.1], source)
        return rows / hubble

    x0 = min(-13, np.log(0.01 * np.sqrt(PHOTONS + NEUTRINOS) / (LENGTH * k)))
    tau, share = at(x0)[1], NEUTRINOS / (PHOTONS + NEUTRINOS)
    z, d = (k * tau) ** 2, 15 + 4 * share
    flow = -(k**2) * z * tau / 36
    start = np.zeros(45)
    start[:7] = z / 2, 1 - (5 + 4 * share) * z / (12 * d), -z / 4, -z / 4, flow, -z / 3, flow
    start[29:32] = -z / 3, flow * (23 + 4 * share) / d, 4 * z / (3 * d)
    end = solve_ivp(
        lambda x, state: matrix(x, state) @ state, (x0, 0), start, "LSODA", jac=matrix, rtol=1e-8, atol=1e-12
    )
    assert end.success
    return end.y[[2, 3, 1], -1]


def test_every_mode_of_every_cosmology_is_solved(printed):
    assert printed.shape == (16 * 64, 6)
    assert len(np.unique(printed[:, 1:3], axis=0)) == 16


@pytest.mark.parametrize("row", [10, 6 * 64 + 45, 16 * 64 - 1])
def test_mode_agrees_with_scipy(printed, row):
    np.testing.assert_allclose(printed[row, 3:], solve_mode(*printed[row, :3]), rtol=2e-5)
