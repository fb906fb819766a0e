"""A drop-in for `diffrax.diffeqsolve` that compiles the vector field into odefuse's fused solver."""

from ._errors import UnsupportedError
from ._solve import diffeqsolve
from ._solvers import Rodas3, Rodas5P, Vern7, Vern9, auto_switch, switch_at

__all__ = ["Rodas3", "Rodas5P", "UnsupportedError", "Vern7", "Vern9", "auto_switch", "diffeqsolve", "switch_at"]
