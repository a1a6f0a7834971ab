"""What acts: window policies, finite-state controllers and mixtures."""

from shortmem.policies.base import Agent, Policy
from shortmem.policies.controller import Controller
from shortmem.policies.mixture import Mixture
from shortmem.policies.window import WindowPolicy

__all__ = ["Agent", "Controller", "Mixture", "Policy", "WindowPolicy"]
