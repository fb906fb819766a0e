"""The CUDA side of the package. The driver's tests need the simulator that ODEFUSE_SIMULATOR names."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import every_option
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from spring import assert_close

from odefuse import _build, _primitives

pytestmark = pytest.mark.skipif(not shutil.which(os.environ.get("NVCC", "nvcc")), reason="there is no nvcc")
SIMULATOR = shutil.which(os.environ.get("ODEFUSE_SIMULATOR", ""))


def nvcc(source, folder, *options):
    (folder / "source.cu").write_text(source)
    flags = [word for word in _build.command("cuda", "9.0") if not word.startswith(("-arch", "-Xcompiler"))]
    subprocess.run(
        [*flags, "-arch=compute_90", f"-I{Path(__file__).parent}", "source.cu", *options], cwd=folder, check=True
    )


def test_the_handler_compiles(tmp_path):
    nvcc(every_option.source(), tmp_path, "-ptx")
    assert "solve_kernel" in (tmp_path / "source.ptx").read_text()


@pytest.fixture
def through_driver(monkeypatch, tmp_path):
    """Returns a function after whose call every solve runs in driver.cuh."""

    def call(source, _platform, problem, results, operands, derivative):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        main = f'#include "driver.cuh"\n{source}\nint main() {{ return drive<Problem>(); }}\n'
        nvcc(main, folder, "-cudart=shared", "-o", "driver")

        def run(*arrays):
            words = [problem.max_steps, int(derivative and problem.throw)]
            for group in (arrays, results):
                words += [len(group), *(n for x in group for n in (x.size * x.dtype.itemsize, x.ndim, *x.shape))]
            for n, x in enumerate(arrays):
                np.asarray(x).tofile(folder / f"operand{n}")
            subprocess.run([SIMULATOR, "./driver"], cwd=folder, input=" ".join(map(str, words)), text=True, check=True)
            return [np.fromfile(folder / f"result{n}", x.dtype).reshape(x.shape) for n, x in enumerate(results)]

        return jax.pure_callback(run, results, *operands)

    def switch():
        monkeypatch.setattr(_primitives, "_call", call)
        jax.clear_caches()

    yield switch
    jax.clear_caches()


@pytest.mark.skipif(not SIMULATOR, reason="there is no simulator")
def test_driver_agrees_with_the_cpu(through_driver):
    point = jnp.array([1.0, 2.0, 3.0]), jnp.array([0.0, 0.5, -0.2, 0.3])
    ensemble = jax.vmap(every_option.positions, (0, None))

    def everything(*xs):
        values, pull_back = jax.vjp(ensemble, *xs)
        return values, pull_back(values), jax.jvp(ensemble, xs, xs)[1]

    on_cpu = jax.jit(everything)(*point)
    through_driver()
    assert_close(jax.jit(everything)(*point), on_cpu, 1e-6)
