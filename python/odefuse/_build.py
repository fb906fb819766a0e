"""Compiles a handler, or finds it in the cache, and registers it with XLA."""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import logging
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import jax

Platform = Literal["cpu", "cuda"]

PACKAGE = Path(__file__).parent
# A wheel carries the library's headers, and in a checkout they are two folders up.
HEADERS = [
    PACKAGE / "bridge",
    PACKAGE / "include" if (PACKAGE / "include").is_dir() else PACKAGE.parents[1] / "include",
]
HOST_FLAGS = ["-O2", "-fPIC", "-fvisibility=hidden", "-pthread", "-w"]
INSTALL = {
    "cpu": "a C++20 compiler. Install one with `sudo apt install g++`, `conda install -c conda-forge cxx-compiler` "
    "or `xcode-select --install`, or name it in CXX",
    "cuda": "nvcc 12.4 or later. Install it with `conda install -c conda-forge cuda-nvcc`, or name it in NVCC",
}
SHOWN_MESSAGE = 4000  # characters of what a compiler says

log = logging.getLogger("odefuse")


def _compiler(platform: Platform) -> list[str]:
    named, usual = ("CXX", "c++") if platform == "cpu" else ("NVCC", "nvcc")
    program, *options = shlex.split(os.environ.get(named, "").strip() or usual)
    if (found := shutil.which(program)) is None:
        raise RuntimeError(f"odefuse cannot find {program!r}. It needs {INSTALL[platform]}.")
    return [found, *options]


def command(platform: Platform, capability: str = "") -> list[str]:
    """The compiler and its flags. `capability` is a GPU's, as in "9.0"."""
    includes = [f"-I{folder}" for folder in [*HEADERS, jax.ffi.include_dir()]]
    program, *options = _compiler(platform)
    if platform == "cpu":
        native = "-march=native" if os.uname().machine == "x86_64" else "-mcpu=native"
        return [program, "-std=c++20", *HOST_FLAGS, native, *options, *includes]
    device = [f"-arch=sm_{int(capability.replace('.', ''))}", "-diag-error=20011,20013,20014,20015"]
    return [program, "-std=c++20", *device, f"-Xcompiler={','.join(HOST_FLAGS)}", *options, *includes]


@functools.cache
def _toolchain(platform: Platform, arguments: tuple[str, ...]) -> bytes:
    """All but the source that a build depends on. The predefined macros name the compiler and the processor."""
    query = ["-dM", "-E", "-x", "c++", os.devnull] if platform == "cpu" else ["--version"]
    answer = subprocess.run([*arguments, *query], capture_output=True, text=True, errors="replace", check=False)
    if answer.returncode != 0:
        raise RuntimeError(f"odefuse needs {INSTALL[platform]}. {arguments[0]} says:\n{answer.stderr}")
    words = arguments[: -len(HEADERS) - 1]  # Where the headers lie does not matter.
    digest = hashlib.sha256(repr([words, sorted(answer.stdout.splitlines()), jax.__version__]).encode())
    for folder in HEADERS:
        for path in sorted(folder.rglob("*.*")):
            digest.update(path.read_bytes())
    return digest.digest()


def cache_folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "odefuse"
    return Path(os.environ.get("ODEFUSE_CACHE") or usual).expanduser().absolute()


@contextlib.contextmanager
def _turn(folder: Path, key: str) -> Iterator[None]:
    """The lock only saves other processes the same work, so a file system without locks goes without."""
    with (folder / f"{key}.lock").open("w") as lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
            for left_by_a_kill in folder.glob(f"{key}-*"):
                shutil.rmtree(left_by_a_kill)
        yield


def build(source: str, platform: Platform, capability: str = "") -> Path:
    """The shared library. It appears by one rename, so it is whole or absent."""
    arguments = command(platform, capability)
    key = hashlib.sha256(_toolchain(platform, tuple(arguments)) + source.encode()).hexdigest()[:32]
    folder = cache_folder()
    library = folder / f"{key}.so"
    if library.exists():
        return library
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _turn(folder, key), tempfile.TemporaryDirectory(prefix=f"{key}-", dir=folder) as work:
        if library.exists():
            return library
        log.warning("odefuse is compiling a solver. Later runs will find it in %s", folder)
        name = f"{key}.{'cpp' if platform == 'cpu' else 'cu'}"
        Path(work, name).write_text(source)
        done = subprocess.run(
            [*arguments, "-shared", name, "-o", library.name],
            cwd=work,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        Path(work, name).replace(folder / name)
        if done.returncode != 0:
            raise RuntimeError(
                f"odefuse could not compile {folder / name}. {arguments[0]} ended with the code {done.returncode}:\n"
                + done.stderr[:SHOWN_MESSAGE]
            )
        with Path(work, library.name).open("rb") as file:
            os.fsync(file.fileno())
        Path(work, library.name).replace(library)
    return library


@functools.cache
def target(source: str, platform: Platform) -> str:
    """The name under which XLA knows the handler."""
    capability = str(jax.local_devices(backend="cuda")[0].compute_capability) if platform == "cuda" else ""
    library = build(source, platform, capability)
    name = f"odefuse_{library.stem}"
    handler = jax.ffi.pycapsule(ctypes.CDLL(str(library)).odefuse_handler)
    jax.ffi.register_ffi_target(name, handler, platform="CUDA" if platform == "cuda" else "cpu")
    return name
