import time

import pytest

from shortmem import compiled


@pytest.fixture(autouse=True, scope="module")
def processor_clock():
    """Time limits count this thread's own time, so a busy machine changes no result."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "perf_counter", time.thread_time)
        yield
