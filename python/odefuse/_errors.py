"""What cannot be solved is refused by name, with the user's line."""

import importlib
import inspect
import os
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

LIBRARIES = ("jax", "jaxtyping", "equinox", "diffrax", "lineax", "optimistix")
NOT_THE_USERS = tuple(
    f"{Path(str(file)).parent}{os.sep}"
    for file in (__file__, *(importlib.import_module(name).__file__ for name in LIBRARIES))
)


def users_line(frames: Iterable[tuple[str, int]]) -> str:
    """The first that is the user's, of files and lines from the innermost out."""
    for file, line in frames:
        if not file.startswith(NOT_THE_USERS) and os.path.dirname(file) != sysconfig.get_path("stdlib"):
            return f"{file}:{line}"
    return ""


class UnsupportedError(NotImplementedError):
    """An option or an operation that odefuse does not have."""

    def __init__(self, what: str, cure: str = "", where: str = "") -> None:
        super().__init__(what, cure, where)
        self.what, self.cure = what, cure
        # Python's own stack, as JAX's ends at the nearest jit.
        stack = traceback.walk_stack(inspect.currentframe())
        self.where = where or users_line((frame.f_code.co_filename, line) for frame, line in stack)

    def at(self, where: str) -> "UnsupportedError":
        return UnsupportedError(self.what, self.cure, where or self.where)

    def __str__(self) -> str:
        place = f", at {self.where}" if self.where else ""
        return f"odefuse does not support {self.what}{place}" + (f"; {self.cure}" if self.cure else "")
