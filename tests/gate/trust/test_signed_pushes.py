"""Bad records meet a real `git push`, and the refusal says what is wrong with them."""

import json

import pytest

from comet_git.evidence.refs import LEDGER_REF
from comet_git.evidence.statements import prefix_for
from tests.support.ledgers import ledger_files, lose_ledger, predicates, rewrite_ledger, sha256
from tests.support.repos import BROKEN, WORKING

pytestmark = pytest.mark.slow

NO_SHARING = ("-c", "comet.publish=false")


def refused(repo, *reasons):
    """Keeps the ledger local, so that each case can start from one of its own."""
    result = repo.run("git", *NO_SHARING, "push", "origin", "HEAD", code=1)
    for reason in reasons:
        assert reason in result.text, result.text
    return result


def evaluated(repo, step=WORKING, code=0):
    """The path, bytes and signature of the one trial of a new version of the Skill."""
    lose_ledger(repo)
    repo.skill(step=step)
    repo.commit()
    repo.comet("eval", "--no-control", code=code)
    files = ledger_files(repo, "trial/")
    (path,) = (path for path in files if path.endswith(".json"))
    data = files.pop(path)
    (signature,) = files.values()
    return path, data, signature


def filed(path, data, signature=None):
    """A record under the key of `path`, under the names that its bytes call for."""
    stem = f"{path.partition('.')[0]}.{sha256(data)[:32]}"
    beside = {f"{stem}.{sha256(signature)[:32]}.sig": signature} if signature else {}
    return {f"{stem}.json": data, **beside}


def ssh_signature(repo, key, namespace, data):
    kind = "application/vnd.in-toto+json"
    message = f"DSSEv1 {len(kind)} {kind} {len(data)} {data.decode()}"
    argv = ("ssh-keygen", "-Y", "sign", "-n", namespace, "-f", key.path)
    return repo.run(*argv, stdin=message).stdout.encode()


def test_each_kind_of_bad_record_is_refused_with_its_reason(governed, ci, manager, stranger):
    repo = governed(require_signatures=True, signers=[ci.signer(), manager.signer("approve")])
    ci.use_in(repo)
    good_path, good, good_signature = evaluated(repo)
    path, failure, signature = evaluated(repo, BROKEN, code=1)
    lie = failure.replace(b'"outcome": "failed"', b'"outcome": "passed"')
    cell, good_cell = (json.loads(data)["predicate"]["cell"] for data in (failure, good))
    assert path.startswith(prefix_for("trial", cell))
    relabelled = good.replace(good_cell.encode(), cell.encode())

    def signed_by(key, namespace="comet-git-evidence"):
        return filed(path, lie, ssh_signature(repo, key, namespace, lie))

    unfit = ("untrusted", "altered or forged: its signature does not fit it")
    cases = [
        (filed(path, lie, signature), unfit),
        (filed(path, lie), ("untrusted", "not signed")),
        (filed(path, lie, b"no signature at all"), unfit),
        (signed_by(stranger), ("untrusted", "signed by SHA256:", "not in gate.signers")),
        (signed_by(manager), ("untrusted", "signed by manager, who may not evaluate")),
        (signed_by(ci, namespace="git"), unfit),
        (filed(path, good, good_signature), ("missing", "moved here from another place")),
        (filed(path, relabelled, good_signature), unfit),
        ({path: lie}, ("missing", "damaged record", "does not match its name")),
        (filed(path, lie[:200]), ("missing", "damaged record", "it is not JSON")),
    ]
    for files, reasons in cases:
        rewrite_ledger(repo, {**files, **filed(good_path, good, good_signature)}, afresh=True)
        refused(repo, *reasons)

    # The very same bytes count once the right key signs them: the signature made the difference.
    rewrite_ledger(repo, signed_by(ci), afresh=True)
    assert "1/1 trials" in repo.push().text


def test_damaging_or_shadowing_a_failure_does_not_erase_it(governed, ci):
    repo = governed(require_signatures=True, signers=[ci.signer()])
    ci.use_in(repo)
    path, failure, _ = evaluated(repo, BROKEN, code=1)
    lie = failure.replace(b'"outcome": "failed"', b'"outcome": "passed"')
    junk = {path.replace(".json", f".{sha256(b'junk')}.sig"): b"junk"}
    rewrite_ledger(repo, {**filed(path, lie), **junk, path: b"{}"})
    refused(repo, "failing", "0/1 trials", "damaged record")


def test_a_revoked_key_stops_counting_and_the_next_line_recovers(governed, ci, stranger):
    repo = governed(require_signatures=True, signers=[ci.signer()])
    ci.use_in(repo)
    evaluated(repo)
    repo.push()
    signers = [ci.signer(revoked=True), stranger.signer()]
    repo.configure(gate={"min_trials": 1, "require_signatures": True, "signers": signers})
    repo.commit("Replace a lost key")
    repo.push()

    repo.git("tag", "v1")
    result = repo.push("origin", "v1", code=1)
    assert "untrusted  1 trial not counted, being signed by ci, whose key is revoked" in result.text
    assert "whose key is revoked" in repo.follow(result, code=1).text
    assert len(predicates(repo, "trial")) == 1, "nothing is paid for that cannot count"

    stranger.use_in(repo)
    repo.follow(result)
    repo.push("origin", "v1")


def test_a_push_is_judged_by_the_policy_that_it_would_replace(governed, ci, stranger):
    strict = {"min_trials": 2, "require_signatures": True, "signers": [ci.signer()]}
    repo = governed(**strict)
    repo.remote.comet("hooks", "install")
    start = repo.head

    def attempt(key, step, policy, *reasons):
        repo.git("reset", "-q", "--hard", start)
        key.use_in(repo)
        repo.configure(gate=policy)
        repo.skill(step=step)
        repo.commit()
        repo.comet("eval", "--no-control", code=1)
        repo.comet("evidence", "sync")
        reasons += ("the policy is the default branch's",)
        for options in ((), ("--no-verify",)):
            said = repo.push(*options, "origin", "HEAD", code=1).text
            assert all(reason in said for reason in reasons), said

    attempt(ci, BROKEN, {**strict, "min_pass_rate": 0}, "failing")
    with_own_key = {**strict, "signers": [ci.signer(), stranger.signer()]}
    attempt(stranger, WORKING, with_own_key, "untrusted", "not in gate.signers")
    assert repo.remote.git("rev-parse", "main") == start


def test_without_a_key_eval_stops_early_and_a_preview_still_counts(governed, ci):
    repo = governed(require_signatures=True, signers=[ci.signer()])
    repo.skill()
    repo.commit()
    assert repo.comet("eval", "--json", code=3).json["error"]["code"] == "cannot_sign"
    assert repo.comet("eval", "--worktree", "--json").json["skills"][0]["status"] == "passed"
    assert repo.git("for-each-ref", LEDGER_REF) == ""

    ci.use_in(repo)
    repo.git("config", "comet.sign", "false")
    stopped = repo.comet("eval", code=1)
    assert "comet.sign is false" in stopped.text
    assert repo.git("for-each-ref", LEDGER_REF) == ""
    repo.follow(stopped)
    repo.comet("eval", "--no-control")
    signatures = [path for path in ledger_files(repo, "trial/") if path.endswith(".sig")]
    assert (len(predicates(repo, "trial")), len(signatures)) == (1, 1)


def test_the_policy_can_ask_for_a_sandbox_or_a_model(governed):
    repo = governed(require_sandbox=["docker"])
    repo.skill()
    repo.commit()
    stopped = repo.comet("eval", code=1)
    assert "from the sandbox local, and the policy asks for docker" in stopped.text
    assert repo.git("for-each-ref", LEDGER_REF) == ""

    repo.git("reset", "-q", "--hard", "HEAD~")
    repo.configure(gate={"min_trials": 1, "require_model": ["big-*"]})
    repo.commit()
    repo.push()
    agent = {"kind": "command", "command": ["sh", "agent.sh"]}
    repo.configure(agent={**agent, "model": "small-1"})
    repo.skill()
    repo.commit()
    repo.comet("eval", "--no-control", code=1)
    refused(repo, "untrusted", "from small-1, and the policy asks for big-*")
    repo.configure(agent={**agent, "model": "big-2"})
    repo.commit()
    repo.comet("eval", "--no-control")
    repo.push()
