"""A baseline branch means the remote's tip before the push, on every surface."""

import re

import pytest

from tests.support.pushes import (
    allowed_everywhere,
    edit_skill,
    evaluate,
    failing_at,
    refused_everywhere,
    through_the_gate,
)

pytestmark = pytest.mark.slow


def test_a_regression_is_refused_on_the_baseline_branch_itself(governed, tmp_path):
    repo = governed(baseline="main", no_regression=True, min_trials=6, min_pass_rate=0.1)
    good = edit_skill(repo, "good")
    through_the_gate(repo)
    edit_skill(repo, "worse", step=failing_at(tmp_path / "calls", 2, 3, 4, 5, 6))
    evaluate(repo, "--jobs", "1", code=1)
    for ref in ("topic", "main"):
        assert "below the baseline" in refused_everywhere(repo, f"refs/heads/{ref}").text
    repo.push("--no-verify", "origin", "main")
    audited = repo.comet("audit", code=1).text
    assert re.search(r"when pushed: +failing +\d+ points below the baseline", audited)
    repo.comet("audit", good)


@pytest.mark.parametrize("name", ["main", "origin/main", "refs/heads/main", "HEAD"])
def test_each_spelling_works_in_a_clone_on_the_server_and_in_ci(governed, tmp_path, name):
    repo = governed(baseline=name, no_regression=True)
    edit_skill(repo, "first")
    through_the_gate(repo)
    repo.git("switch", "-c", "topic")
    edit_skill(repo, "harmless")
    evaluate(repo)
    allowed_everywhere(repo, "refs/heads/topic")
    repo.push()
    runner = repo.remote.clone(tmp_path / "runner", "-b", "topic")
    runner.comet("gate", "--base", "origin/main")
