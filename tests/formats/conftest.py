import pytest

from shortmem.formats.models import load_model


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Puts text or bytes in a file. One folder serves every example of a property test."""
    folder = tmp_path_factory.mktemp("files")

    def save(content, name):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return save


@pytest.fixture(scope="session")
def load_text(saved):
    return lambda content, name="model.pomdp": load_model(saved(content, name))
