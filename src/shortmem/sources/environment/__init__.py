"""A Gymnasium environment as a source. Gymnasium itself is imported only to open one."""

from shortmem.sources.environment.interface import SpacesInterface
from shortmem.sources.environment.opening import is_environment, open_environment
from shortmem.sources.environment.source import EnvironmentSource

__all__ = ["EnvironmentSource", "SpacesInterface", "is_environment", "open_environment"]
