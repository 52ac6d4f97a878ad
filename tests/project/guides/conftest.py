import pytest

from tests.support.guides import calculator


@pytest.fixture
def project(empty_repo):
    """A test suite and an AGENTS.md, whose history has one real fix. It has no config."""
    calculator(empty_repo)
    return empty_repo
