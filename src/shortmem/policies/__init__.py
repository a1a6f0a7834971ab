"""What acts: window policies, finite-state controllers and mixtures."""

from shortmem.policies.base import Agent, Policy
from shortmem.policies.controller import Controller

__all__ = ["Agent", "Controller", "Policy"]
