import os
import signal
import tempfile

import pytest
from hypothesis import settings

from tests.support import repos
from tests.support.programs import SEALED_PATH, STRICT, program
from tests.support.repos import Repo

# A background job or `nohup` ignores signals. Every child would inherit that, but not a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

pytest_plugins = ["tests.support.docker_engine", "tests.support.governance", "tests.support.kills"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

GIT_CONFIG = """\
[user]
name = Test Author
email = author@example.com
[init]
defaultBranch = main
[core]
fsync = none
[gc]
auto = 0
[maintenance]
auto = false
[comet]
without = SIGNALS FURTHER
unused = DOCKER_HOST PYTEST_CURRENT_TEST PYTEST_VERSION
unused = PYTEST_XDIST_TESTRUNUID PYTEST_XDIST_WORKER PYTEST_XDIST_WORKER_COUNT
"""


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for name in marker.args:
            if program(name) is None:
                give_up = pytest.fail if STRICT else pytest.skip
                give_up(f"{name} is not installed; .ci/install-tools installs it")


@pytest.fixture(autouse=True)
def sealed_environment(tmp_path, tmp_path_factory, monkeypatch):
    """Every test starts from an environment built from nothing, with a throw-away HOME."""
    home = tmp_path_factory.mktemp("home")
    (home / ".gitconfig").write_text(GIT_CONFIG)
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    sealed = {
        "HOME": str(home),
        "PATH": SEALED_PATH,
        "TMPDIR": str(tmp_path_factory.mktemp("tmp")),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        # An engine is only ever reached through the fixture that starts one.
        "DOCKER_HOST": f"unix://{home}/no-engine.sock",
    }
    for name, value in sealed.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(tempfile, "tempdir", sealed["TMPDIR"])
    monkeypatch.setattr(repos, "SCRATCH", [str(tmp_path)])


@pytest.fixture
def empty_repo(tmp_path_factory):
    """It lies outside `tmp_path`, which trials and checks may write to."""
    return Repo.create(tmp_path_factory.mktemp("work") / "repo")


@pytest.fixture
def repo(empty_repo):
    """One commit: a config with the shell agent, and a working Skill, not yet evaluated."""
    empty_repo.configure()
    empty_repo.skill()
    empty_repo.commit("Add the greet Skill")
    return empty_repo
