import pytest

from tests.support.pushes import evaluate, quick


@pytest.fixture
def author(empty_repo):
    """One commit with a Skill that has no evidence yet. No hook is installed."""
    quick(empty_repo)
    empty_repo.skill()
    empty_repo.commit("Add the greet Skill")
    return empty_repo


@pytest.fixture
def remote(author):
    return author.add_remote()


@pytest.fixture
def hooked(author, remote):
    """The author, with the hook installed and the Skill evaluated and pushed."""
    author.comet("hooks", "install")
    evaluate(author)
    author.push("-u", "origin", "main")
    return author
