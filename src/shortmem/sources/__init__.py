"""A model, an environment or a log, as batches of steps."""

from shortmem.sources.base import BATCH, UNLIMITED, Source, Stream, meet, new_generator
from shortmem.sources.model import ModelSource

__all__ = ["BATCH", "UNLIMITED", "ModelSource", "Source", "Stream", "meet", "new_generator"]
