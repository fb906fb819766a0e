"""Programs that nvcc must compile, or must not."""

import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "compile_fail"


@pytest.mark.parametrize(
    ("case", "functor"), [(0, None), (1, "Decay"), (2, "Cutoff"), (3, "Saved"), (4, "Inlined"), (6, "Sum")]
)
def test_host_only_functor_is_an_error_under_isystem(compile_with, root, tmp_path, case, functor):
    source = FOLDER / "host_only.cu"
    flags = ["-isystem", root / "include", "-arch=sm_90", "-ptx", "-o", tmp_path / "kernel.ptx"]
    status, output = compile_with("NVCC", *flags, f"-DCASE={case}", source)
    assert (status == 0) == (functor is None), output
    assert functor is None or re.search(r"error: calling a (constexpr )?__host__ function", output)


def test_one_file_may_solve_on_one_lane_of_both_backends(compile_with, root, tmp_path):
    flags = ["-I", root / "include", "-arch=sm_90", "-ptx", "-o", tmp_path / "kernel.ptx"]
    status, output = compile_with("NVCC", *flags, "-DCASE=7", FOLDER / "host_only.cu")
    assert (status, output) == (0, "")


def test_kernel_cannot_wrap_a_functor_that_is_not_trivially_copyable(compile_with, root, tmp_path):
    flags = ["-isystem", root / "include", "-arch=sm_90", "-cubin", "-o", tmp_path / "kernel.cubin"]
    status, output = compile_with("NVCC", *flags, "-DCASE=5", FOLDER / "host_only.cu")
    assert status != 0
    assert "must_be_trivially_copyable" in output
