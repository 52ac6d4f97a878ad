import pytest


@pytest.fixture
def calls(tmp_path):
    """A file outside the workspace, in which agents leave a line each."""
    path = tmp_path / "calls"
    path.touch()
    return path
