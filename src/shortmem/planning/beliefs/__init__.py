"""Beliefs and value vectors, cut into blocks, and how a step moves them."""
