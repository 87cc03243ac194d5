"""YOSO, "You Only Sample Once" (Li, Guo, Li and Li 2024), as we read it: see docs/yoso.md."""

from .label_propagation import SgcSmooth, YosoSmooth
from .method import Yoso

__all__ = ["SgcSmooth", "Yoso", "YosoSmooth"]
