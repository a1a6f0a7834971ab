import hashlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

# Numba does not notice a change to a helper in another file, so the cache is named after them.
_sources = [path.read_bytes() for path in sorted((ROOT / "src").rglob("*.py"))]
_helpers = b"".join(text for text in _sources if b"@inline" in text or b"@intrinsic" in text)
_cache = ROOT / ".numba_cache" / hashlib.sha256(_helpers).hexdigest()[:12]
os.environ.setdefault("NUMBA_CACHE_DIR", str(_cache))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public models and logs, which are not ours to ship."""
    folder = os.environ.get("SHORTMEM_DATA")
    if not folder:
        pytest.skip("set SHORTMEM_DATA to a folder with models/ and logs/ to run this test")
    return Path(folder)
