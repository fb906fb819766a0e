"""The example that turns a Cantera mechanism into a functor, against Cantera's own reactor."""

import os
import subprocess
import sys

import cantera as ct
import numpy as np
import pytest


def ignition_delay(kelvin, pascal):
    gas = ct.Solution("gri30.yaml")
    gas.TPX = kelvin, pascal, "CH4:1, O2:2, N2:7.52"
    reactor = ct.IdealGasConstPressureReactor(gas, clone=False)
    network = ct.ReactorNet([reactor])
    network.rtol, network.atol = 1e-11, 1e-20
    history = [(kelvin, 0.0)]
    while reactor.T < 2100:
        time = network.step()
        history.append((reactor.T, time))
    return np.interp(2100, *zip(*history[-2:], strict=True))


def test_ignition_delays_agree_with_cantera():
    run = subprocess.run([os.environ["ODEFUSE_IGNITION"]], capture_output=True, text=True, check=True)
    rows = np.loadtxt(run.stdout.splitlines(), delimiter=",", skiprows=1)
    assert len(rows) == 8
    assert "from the recorded graph" in run.stderr
    for kelvin, pascal, seconds in rows:
        assert seconds == pytest.approx(ignition_delay(kelvin, pascal), rel=1e-5)


def translate(root, folder, text):
    (folder / "given.yaml").write_text(text, encoding="utf-8")
    script = root / "examples/cantera/make_functor.py"
    return subprocess.run(
        [sys.executable, script, folder / "given.yaml", folder / "out.hpp"], capture_output=True, text=True
    )


MECHANISM = """
phases: [{name: gas, thermo: ideal-gas, kinetics: gas, species: all, reactions: all}]
species:
- name: 'A"\\é'
  composition: {H: 2}
  thermo: &t {model: NASA7, temperature-ranges: [200, 3000], data: [[3, 0, 0, 0, 0, 0, 1]]}
- {name: B, composition: {H: 2}, thermo: *t}
reactions:
- {equation: 'B => A"\\é', %s}
"""


def test_names_stay_text(root, tmp_path, compile_with):
    assert translate(root, tmp_path, MECHANISM % "rate-constant: {A: 2, b: 0, Ea: 0}").returncode == 0
    check = '#include "out.hpp"\nstatic_assert(std::string_view(Mechanism::names[0]) == R"(A"\\é)");\n'
    (tmp_path / "check.cpp").write_text(check, encoding="utf-8")
    status, output = compile_with("CXX", f"-I{root}/include", "-fsyntax-only", tmp_path / "check.cpp")
    assert status == 0, output


def test_reaction_of_another_type_is_refused_by_name(root, tmp_path):
    rate = "type: pressure-dependent-Arrhenius, rate-constants: [{P: 1e5, A: 2, b: 0, Ea: 0}]"
    run = translate(root, tmp_path, MECHANISM % rate)
    assert run.returncode == 1
    assert "is of the type pressure-dependent-Arrhenius" in run.stderr
    assert not (tmp_path / "out.hpp").exists()
