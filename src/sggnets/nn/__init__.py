"""SGGConv, the paper's two modules, and ways to add them or invariance to any network."""

from .attachment import attach
from .invariant import CanonicalPose, make_invariant
from .sggconv import MSGGConvMdl, SGGConv, SGGOptions, SSGGConvMdl

__all__ = [
    "CanonicalPose",
    "MSGGConvMdl",
    "SGGConv",
    "SGGOptions",
    "SSGGConvMdl",
    "attach",
    "make_invariant",
]
