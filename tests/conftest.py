import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public models and logs, which are not ours to ship."""
    folder = os.environ.get("SHORTMEM_DATA")
    if not folder:
        pytest.skip("set SHORTMEM_DATA to a folder with models/ and logs/ to run this test")
    return Path(folder)
