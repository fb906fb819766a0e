"""Programs that must not compile."""

import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "compile_fail"
CASES = re.findall(r"CASE == (\d+) +// (.*)", (FOLDER / "misuse.cpp").read_text())


@pytest.mark.parametrize(("case", "words"), [("0", None), *CASES])
def test_misuse_gives_one_error_that_says_what_is_expected(compile_with, root, case, words):
    status, output = compile_with("CXX", f"-I{root}/include", "-fsyntax-only", f"-DCASE={case}", FOLDER / "misuse.cpp")
    errors = [line for line in output.splitlines() if "error:" in line]
    assert (status == 0) == (words is None), output
    assert len(errors) == (words is not None), output
    assert all(words in error for error in errors)


@pytest.mark.parametrize("case", [1, 2, 3])
def test_state_taken_for_a_plain_number_shows_the_cure(compile_with, root, case):
    source = FOLDER / "plain_maths.cpp"
    _, output = compile_with("CXX", f"-I{root}/include", "-fsyntax-only", f"-DCASE={case}", source)
    assert "write_auto_not_double_and_of_exp_of_max_not_std" in output.split("error:")[1]


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_is_refused_with_the_reason(compile_with, root, flag):
    status, output = compile_with("CXX", flag, "-fsyntax-only", root / "include/odefuse/core/config.hpp")
    assert status != 0
    assert "removes the NaN checks" in output


@pytest.mark.parametrize(("case", "functor"), [(0, None), (1, "Decay"), (2, "Cutoff"), (3, "Saved"), (4, "Inlined")])
def test_host_only_functor_is_an_error_under_isystem(compile_with, root, tmp_path, case, functor):
    source = FOLDER / "host_only.cu"
    flags = ["-isystem", root / "include", "-arch=sm_90", "-ptx", "-o", tmp_path / "kernel.ptx"]
    status, output = compile_with("NVCC", *flags, f"-DCASE={case}", source)
    assert (status == 0) == (functor is None), output
    assert functor is None or re.search(r"error: calling a (constexpr )?__host__ function", output)


def test_kernel_cannot_wrap_a_functor_that_is_not_trivially_copyable(compile_with, root, tmp_path):
    flags = ["-isystem", root / "include", "-arch=sm_90", "-cubin", "-o", tmp_path / "kernel.cubin"]
    status, output = compile_with("NVCC", *flags, "-DCASE=5", FOLDER / "host_only.cu")
    assert status != 0
    assert "must_be_trivially_copyable" in output
