import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def compile_with(root):
    """Runs the compiler that the environment variable names, and returns its status and messages."""

    def run(variable, *arguments):
        compiler = os.environ.get(variable) or pytest.skip("built without nvcc")
        command = [compiler, "-std=c++20", f"-I{root}", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"}, timeout=120)
        return done.returncode, done.stdout + done.stderr

    return run
