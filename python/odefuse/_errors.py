"""What cannot be solved is refused by name, with the user's line."""

import importlib
import os
import sysconfig
from pathlib import Path
from typing import Any

from jax.extend import source_info_util

LIBRARIES = ("jax", "jaxtyping", "equinox", "diffrax", "lineax", "optimistix")
NOT_THE_USERS = tuple(
    f"{Path(str(file)).parent}{os.sep}"
    for file in (__file__, *(importlib.import_module(name).__file__ for name in LIBRARIES))
)


def users_line(source: Any) -> str:
    """The innermost one in a `SourceInfo`."""
    for frame in source.traceback.frames if source.traceback else ():
        file = frame.file_name
        if not file.startswith(NOT_THE_USERS) and os.path.dirname(file) != sysconfig.get_path("stdlib"):
            return f"{file}:{frame.line_num}"
    return ""


class UnsupportedError(NotImplementedError):
    """An option or an operation that odefuse does not have."""

    def __init__(self, what: str, cure: str = "", where: str = "") -> None:
        super().__init__(what, cure, where)
        self.what, self.cure = what, cure
        self.where = where or users_line(source_info_util.current())

    def at(self, where: str) -> "UnsupportedError":
        return UnsupportedError(self.what, self.cure, where or self.where)

    def __str__(self) -> str:
        place = f", at {self.where}" if self.where else ""
        return f"odefuse does not support {self.what}{place}" + (f"; {self.cure}" if self.cure else "")
