"""Each new vector field or set of options is a build of some seconds, so tests share them where they can."""

import os

import jax
import pytest

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(scope="session", autouse=True)
def quick_builds(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ODEFUSE_CACHE", os.environ.get("ODEFUSE_CACHE") or str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CXX", f"{os.environ.get('CXX', 'c++')} {os.environ.get('ODEFUSE_TEST_FLAGS', '-O0')}")
        yield
