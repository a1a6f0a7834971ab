"""`--method golf`, which picks the kind of class."""

from shortmem.learning.golf.exact import exact_golf

golf = exact_golf

__all__ = ["golf"]
