"""A Gymnasium environment as a source. Gymnasium itself is imported only to open one."""

from shortmem.sources.environment.source import EnvironmentSource, is_environment, open_environment
from shortmem.sources.environment.spaces import SpacesInterface

__all__ = ["EnvironmentSource", "SpacesInterface", "is_environment", "open_environment"]
