import pytest

from tests.support.ci_runners import Commands
from tests.support.forge import Forge
from tests.support.pushes import evaluate, quick
from tests.support.repos import Repo


@pytest.fixture
def forge(tmp_path_factory):
    with Forge(tmp_path_factory.mktemp("forge"), "trunk") as server:
        yield server


@pytest.fixture
def project(repo, forge, ci):
    """Makes the owner's clone of a project whose default branch, trunk, has a Skill that passed."""

    def make(answered=("runner-defaults", "GITHUB_ACTIONS"), **policy):
        repo.git("branch", "-m", "trunk")
        repo.git("remote", "add", "origin", forge.bare.path)
        signers = [ci.signer("evaluate", "receipt", "approve")]
        quick(repo, **{"require_signatures": True, "signers": signers, **policy})
        tests = {"id": "tests", "run": "test ! -s broken"}
        repo.configure(loop={"checks": [tests], "ci_unused": list(answered)})
        repo.commit("Set the policy")
        ci.use_in(repo)
        evaluate(repo)
        repo.push()
        repo.comet("evidence", "sync")
        return repo

    return make


@pytest.fixture
def fork(forge, tmp_path_factory):
    """Makes a clone whose owner has no key. Its origin has the branches, and no ledger."""

    def make():
        folder = tmp_path_factory.mktemp("fork")
        forge.bare.git("clone", "-q", "--bare", forge.bare.path, folder / "fork.git")
        return Repo(folder / "fork.git").clone(folder / "skills")

    return make


@pytest.fixture
def jobs(forge, ci, tmp_path_factory):
    return Commands(forge, tmp_path_factory.mktemp("runner"), ci)
