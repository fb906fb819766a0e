"""Programs that must not compile."""

import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "compile_fail"
CASES = re.findall(r"CASE == (\d+) +// (.*)", (FOLDER / "misuse.cpp").read_text())


@pytest.fixture(scope="module")
def library(compile_with, root, tmp_path_factory):
    """The flags that include the library, which is parsed once."""
    header = tmp_path_factory.mktemp("precompiled") / "library.hpp"
    header.write_text('#include "odefuse/odefuse.hpp"\n')
    status, output = compile_with("CXX", f"-I{root}/include", "-x", "c++-header", header, "-o", f"{header}.gch")
    assert status == 0, output
    return [f"-I{root}/include", "-include", header]


@pytest.mark.parametrize(("case", "words"), [("0", None), *CASES])
def test_misuse_gives_one_error_that_says_what_is_expected(compile_with, library, case, words):
    status, output = compile_with("CXX", *library, "-fsyntax-only", f"-DCASE={case}", FOLDER / "misuse.cpp")
    errors = [line for line in output.splitlines() if "error:" in line]
    assert (status == 0) == (words is None), output
    assert len(errors) == (words is not None), output
    assert all(words in error for error in errors)


@pytest.mark.parametrize("case", [1, 2, 3])
def test_state_taken_for_a_plain_number_shows_the_cure(compile_with, library, case):
    source = FOLDER / "plain_maths.cpp"
    _, output = compile_with("CXX", *library, "-fsyntax-only", f"-DCASE={case}", source)
    assert "write_auto_not_double_and_of_exp_of_max_not_std" in output.split("error:")[1]


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only"])
def test_fast_math_is_refused_with_the_reason(compile_with, root, flag):
    header = root / "include/odefuse/core/config.hpp"
    status, output = compile_with("CXX", f"-I{root}/include", flag, "-fsyntax-only", header)
    assert status != 0
    assert "removes the NaN checks" in output
