"""A superoptimizer for ONNX models that proves what it rewrites."""

from importlib.metadata import version

from tensormend.checks import Verdict, verify, verify_rules
from tensormend.errors import CheckError, Error, InputError, UndecidedError
from tensormend.search import Optimized, compile, optimize
from tensormend.session import Port, Session

__version__ = version("tensormend")
__all__ = [
    "CheckError",
    "Error",
    "InputError",
    "Optimized",
    "Port",
    "Session",
    "UndecidedError",
    "Verdict",
    "compile",
    "optimize",
    "verify",
    "verify_rules",
]
