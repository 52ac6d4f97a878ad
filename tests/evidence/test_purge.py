import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from comet_git.evidence.statements import record_path
from tests.support.leaks import LEAK, leak, reaches_leak, stores_leak
from tests.support.ledgers import ledger_files, predicates, rewrite_ledger
from tests.support.pushes import LEDGER, edit_skill, evaluate, quick, records, refused
from tests.support.repos import BROKEN, GREETING_TASK

pytestmark = pytest.mark.slow


def purge(repo, *names, **options):
    return repo.comet("evidence", "purge", *names, "--reason", "A token", **options)


@pytest.mark.parametrize("branch", [None, "evidence"])
def test_text_goes_everywhere_and_the_failure_still_counts(governed, tmp_path, branch):
    repo = governed(allow_purge=True)
    leak(repo, BROKEN)
    if branch:
        repo.git("switch", "-qc", "policy", "origin/main")
        quick(repo, allow_purge=True, ledger_branch=branch)
        repo.commit()
        repo.push("origin", "HEAD:main")
        repo.git("switch", "-q", "main")
        repo.comet("evidence", "sync")
    repo.remote.comet("hooks", "install")
    other = repo.remote.clone(tmp_path / "other")
    edit_skill(other, "not published", "skills/other")
    evaluate(other)
    other.git("gc", "-q")
    dangling = other.git("hash-object", "-w", "--stdin", stdin="The user's own")

    dry = purge(repo, "--containing", "-", "--dry-run", stdin=f"{LEAK}\n")
    assert LEAK not in dry.text
    assert reaches_leak(repo)
    assert "purged the text of 1 record" in repo.follow(dry).text
    assert repo.statuses() == {"skills/greet": "failing"}
    assert "removed" not in other.comet("evidence", "sync").text
    repo.comet("evidence", "sync")
    assert not reaches_leak(repo.remote)
    for clone in (repo, other):
        assert not stores_leak(clone)
        assert clone.run("git", "fsck", "--no-dangling").text == ""
    assert other.git("cat-file", "-p", dangling) == "The user's own"
    assert records(repo) == records(other)
    assert sorted(t["outcome"] for t in predicates(repo, "trial").values()) == ["failed", "passed"]
    assert "nothing to purge" in repo.follow(dry).text


def test_the_policy_must_allow_it_and_the_name_must_be_known(governed):
    repo = governed(allow_purge=False)
    leaked = leak(repo)
    quick(repo, allow_purge=True)
    repo.commit("Allow it in this commit alone")
    assert "gate.allow_purge is off" in purge(repo, leaked, code=1).text
    assert "does not name one record" in purge(repo, "0123456789", code=2).text
    repo.comet("evidence", "purge", leaked, code=2)
    assert reaches_leak(repo.remote)


def test_with_no_remote_and_by_run(repo):
    quick(repo, allow_purge=True)
    repo.skill(step="echo hush-$((6000 + 70))")
    repo.commit()
    evaluate(repo, code=1)
    (run,) = predicates(repo, "run").values()
    purge(repo, run["id"][:12])
    assert not stores_leak(repo)
    assert repo.statuses() == {"skills/greet": "failing"}


def test_a_remote_that_forbids_the_rewrite_changes_nothing(governed):
    repo = governed(allow_purge=True, ledger_branch="evidence")
    leaked, before = leak(repo), repo.git("rev-parse", LEDGER)
    repo.remote.git("config", "receive.denyNonFastForwards", "true")
    assert "allow a forced push" in purge(repo, leaked, code=3).text
    assert repo.git("rev-parse", LEDGER) == before
    repo.push()


def test_signed_trials_count_on_the_word_of_the_purger(governed, ci, manager):
    signers = [ci.signer(), manager.signer("approve")]
    policy = {"allow_purge": True, "require_signatures": True}
    repo = governed(**policy, signers=signers)
    repo.remote.comet("hooks", "install")
    ci.use_in(repo)
    leak(repo, BROKEN, "skills/bad")
    leak(repo)
    assert "may not approve" in purge(repo, "--containing", LEAK, code=1).text
    manager.use_in(repo)
    purge(repo, "--containing", LEAK)
    assert repo.statuses() == {"skills/greet": "passed", "skills/bad": "failing"}
    for revoked, statuses in (
        (manager, {"skills/greet": "untrusted", "skills/bad": "failing"}),
        (ci, {"skills/greet": "untrusted", "skills/bad": "incomplete"}),
    ):
        repo.git("switch", "-q", "--detach", "origin/main")
        quick(
            repo, **policy, signers=[{**s, "revoked": s["name"] == revoked.name} for s in signers]
        )
        repo.commit()
        repo.push("origin", "HEAD:main")
        repo.git("switch", "-q", "main")
        assert repo.statuses() == statuses


def test_pre_receive_takes_no_other_rewrite(governed, tmp_path):
    repo = governed(allow_purge=True)
    leaked = leak(repo, BROKEN)
    strict = repo.remote.clone(tmp_path / "strict.git", "--mirror")
    strict.comet("hooks", "install")
    before = repo.git("rev-parse", LEDGER)
    old = repo.remote.clone(tmp_path / "old.git", "--mirror")
    purge(repo, leaked)
    purged = repo.git("rev-parse", LEDGER)

    def offer(commit):
        return ("--no-verify", "--force", strict.path, f"{commit}:{LEDGER}")

    squashed = repo.git("commit-tree", "-m", "Squash", f"{purged}^{{tree}}")
    assert "rewinds or replaces" in refused(repo, *offer(squashed)).text

    # The same purge, but its replacement is a pass.
    ((path, data),) = ledger_files(repo, "trial/").items()
    ((note, text),) = ledger_files(repo, "purge/").items()
    data = data.replace(b'"outcome": "failed"', b'"outcome": "passed"')
    forged = record_path(path.partition(".")[0] + ".", data)
    text = text.replace(path.encode(), forged.encode())
    (original,) = json.loads(text)["predicate"]["files"]
    liar = repo.remote.clone(tmp_path / "liar")
    liar.git("fetch", "-q", strict.path, f"{LEDGER}:{LEDGER}")
    files = {forged: data, record_path(note.partition(".")[0] + ".", text): text}
    rewrite_ledger(liar, {**files, original: None})
    assert "removes or alters 1 record" in refused(liar, *offer(LEDGER)).text

    repo.push(*offer(purged))
    repo.git("fetch", "-q", old.path, LEDGER)
    back = repo.git("commit-tree", "-m", "Unite", "-p", purged, "-p", before, f"{purged}^{{tree}}")
    assert "brings back text" in refused(repo, *offer(back)).text

    # Where nothing stops that, the next sync takes it out again.
    repo.push("--no-verify", "origin", f"{back}:{LEDGER}")
    repo.comet("evidence", "sync")
    assert not reaches_leak(repo.remote)


def test_two_clones_purge_at_once_while_a_third_publishes(governed, tmp_path):
    repo = governed(allow_purge=True)
    repo.remote.comet("hooks", "install")
    leaks = [leak(repo, BROKEN, f"skills/s{n}") for n in range(2)]
    second, third = (repo.remote.clone(tmp_path / name) for name in ("second", "third"))
    edit_skill(third, "new")
    evaluate(third)
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(purge, each, one) for each, one in zip((repo, second), leaks, strict=True)
        ]
        third.comet("evidence", "sync")
        for job in jobs:
            job.result()
    for clone in (third, repo, second):
        clone.comet("evidence", "sync")
    assert len(predicates(repo.remote, "trial")) == 3
    assert len(predicates(repo.remote, "purge")) == 2
    assert not any(map(reaches_leak, (repo.remote, repo, second, third)))


def test_grading_a_purged_trial_again_brings_no_text_back(governed):
    repo = governed(allow_purge=True)
    purge(repo, leak(repo))
    task = {**GREETING_TASK, "checks": [{"file": "greeting.txt", "contains": "hell"}]}
    repo.write("skills/greet/evals/hello/task.yaml", task)
    repo.commit()
    assert evaluate(repo, "--regrade", "--json").json["regraded"] == 1
    assert not reaches_leak(repo)


@pytest.mark.parametrize(
    ("options", "stdin"),
    [
        (("--containing", "-"), f"\ufeff{LEAK}\r\n}}\r\nanother-token\r\n"),
        (("--containing", LEAK, "--containing", "another-token"), ""),
    ],
)
def test_several_texts_are_each_looked_for(governed, options, stdin):
    repo = governed(allow_purge=True)
    leak(repo)
    assert "purged the text of 1 record" in purge(repo, *options, stdin=stdin).text
    assert not reaches_leak(repo.remote)
