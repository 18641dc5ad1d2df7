"""SGGConv, the paper's two modules, and ways to add them or invariance to any network."""

from .attachment import Attached, attach
from .invariant import CanonicalPose, Invariant, make_invariant
from .sggconv import MSGGConvMdl, SGGConv, SGGOptions, SSGGConvMdl

__all__ = [
    "Attached",
    "CanonicalPose",
    "Invariant",
    "MSGGConvMdl",
    "SGGConv",
    "SGGOptions",
    "SSGGConvMdl",
    "attach",
    "make_invariant",
]
