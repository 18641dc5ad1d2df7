"""The networks, by name."""

from .base import ModelConfig, PointNetwork
from .registry import create_model, list_models, register_model

__all__ = ["ModelConfig", "PointNetwork", "create_model", "list_models", "register_model"]
