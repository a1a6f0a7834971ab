"""What a model lets us compute exactly: values, bounds and decodability."""

from shortmem.analysis.chain import JointChain, joint_chain
from shortmem.analysis.values import Value, exact_value, rollout_value, value_of

__all__ = ["JointChain", "Value", "exact_value", "joint_chain", "rollout_value", "value_of"]
