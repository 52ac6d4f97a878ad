import io
import json
import subprocess
import zipfile
from pathlib import Path

import pytest

from comet_git.project.documents import validate
from tests.support.ledgers import predicates, sha256
from tests.support.pushes import edit_skill, evaluate, records, refs, script
from tests.support.repos import BROKEN, Repo

TAG = "skills/greet/v1.0.0"


@pytest.fixture
def ready(governed):
    repo = governed()
    edit_skill(repo, "first")
    evaluate(repo)
    return repo


def test_missing_stale_and_failing_evidence_are_refused(governed):
    repo = governed()
    edit_skill(repo, "first")
    repo.follow(missing := repo.comet("publish", "greet", "1.0.0", code=1))
    edit_skill(repo, "second", step=BROKEN)
    repo.follow(stale := repo.comet("publish", "greet", "1.0.0", code=1), code=1)
    failing = repo.comet("publish", "greet", "1.0.0", code=1)
    assert [each.text.split("greet  ")[1].split()[0] for each in (missing, stale, failing)] == [
        "missing",
        "stale",
        "failing",
    ]
    assert (repo.git("tag"), predicates(repo, "release")) == ("", {})


def test_a_release_is_a_tag_an_archive_and_a_record(ready, tmp_path):
    repo = ready
    edit_skill(repo, "never evaluated", "skills/other")
    before = refs(repo)
    preview = repo.comet("publish", "greet", "v1.0.0", "--dry-run", "--offline")
    assert refs(repo) == before
    repo.follow(repo.follow(preview))
    assert repo.remote.git("cat-file", "-t", TAG) == "tag"
    (release,) = predicates(repo.remote, "release").values()
    validate(release, "the record", "record-release")
    assert (release["verdict"]["status"], release["policy"]["min_trials"]) == ("passed", 1)
    assert release["ledger"] == before["refs/comet/evidence"]
    data = (repo.path / ".git/comet/releases/greet-1.0.0.zip").read_bytes()
    assert sha256(data) == release["archive"]["sha256"]
    assert zipfile.ZipFile(io.BytesIO(data)).namelist() == ["greet/SKILL.md"]

    other = repo.remote.clone(tmp_path / "other")
    again = other.comet("publish", "greet", "1.0.0", "--rev", TAG, "--json", code=1).json
    assert again["error"]["code"] == "already_published"
    options = ("--rev", TAG, "-o", tmp_path / "dist", "--json")
    second = other.comet("publish", "greet", "1.0.1", *options, env={"TZ": "Asia/Tokyo"}).json
    assert Path(second["archive"]).read_bytes() == data


def test_the_archive_keeps_the_layout_of_what_a_skill_needs(ready):
    ready.write("shared/style.md", "Be brief.")
    script(ready, "skills/greet/run.sh", "true")
    ready.configure(skills={"overrides": {"skills/greet": {"needs": ["shared/style.md"]}}})
    ready.commit()
    evaluate(ready)
    archive = zipfile.ZipFile(ready.comet("publish", "greet", "1", "--json").json["archive"])
    modes = {each.filename: oct(each.external_attr >> 16)[-3:] for each in archive.infolist()}
    assert modes == {
        "shared/style.md": "644",
        "skills/greet/SKILL.md": "644",
        "skills/greet/run.sh": "755",
    }


def test_a_failure_leaves_nothing_half_done(ready):
    repo, before = ready, records(ready)
    hook = script(repo, ".git/hooks/reference-transaction", "! grep -q refs/comet/evidence")
    repo.comet("publish", "greet", "1.0.0", "--offline", "-o", "dist", code=3)
    assert (repo.git("tag"), records(repo), list(repo.path.glob("dist/*"))) == ("", before, [])
    hook.unlink()
    repo.comet("publish", "greet", "1.0.0")


def test_what_cannot_be_published(ready):
    def code(*arguments, exit):
        return ready.comet("publish", *arguments, "--json", code=exit).json["error"]["code"]

    assert code("greet", "1 0; x", exit=2) == "bad_version"
    ready.git("tag", TAG)
    assert code("greet", "1.0.0", exit=1) == "tag_exists"
    ready.write("skills/greet/notes.md", "Not committed")
    assert code("greet", "2.0.0", exit=2) == "uncommitted_inputs"


def test_the_published_version_becomes_the_baseline(ready):
    ready.comet("publish", "greet", "1.0.0")
    edit_skill(ready, "second", step=BROKEN)
    (skill,) = ready.comet("eval", "--json", code=1).json["skills"]
    assert (skill["metrics"]["baseline"]["passed"], skill["metrics"]["skill"]["passed"]) == (1, 0)
    assert TAG in ready.comet("show").text


@pytest.fixture
def bundle(governed, ci, manager, tmp_path):
    signers = [ci.signer(), manager.signer("approve")]
    policy = {"require_approval": ["publish"], "no_regression": True}
    repo = governed(require_signatures=True, signers=signers, **policy)
    repo.write("secret.txt", "Not for the auditor")
    for version in ("0.9", "1.0.0"):
        edit_skill(repo, version)
        ci.use_in(repo)
        evaluate(repo)
        manager.use_in(repo)
        approved = repo.follow(repo.comet("publish", "greet", version, code=1))
        assert f"v{version}" in repo.follow(approved).text
    repo.follow(repo.comet("evidence", "export", "greet", "1.0.0"))
    (tmp_path / "auditor").mkdir()
    (repo.path / ".git/comet/releases/greet-1.0.0.evidence.zip").rename(
        tmp_path / "auditor/bundle.zip"
    )
    return Repo(tmp_path / "auditor")


def test_a_bundle_is_judged_with_no_repository_and_cannot_be_altered(bundle, manager, stranger):
    check = ("evidence", "check", "bundle.zip", "--json")
    found = bundle.comet(*check, "--key", f"{manager.path}.pub").json
    assert (found["signer"], found["skills"][0]["status"]) == ("manager", "passed")
    refusal = bundle.comet(*check[:3], "--key", f"{stranger.path}.pub", code=1)
    assert "SHA256:" in bundle.follow(refusal).text

    with zipfile.ZipFile(bundle.path / "bundle.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    kinds = sorted(name[8:].partition("-")[0] for name in files if name.startswith("records/"))
    assert kinds == ["approval", "trial", "trial"]
    objects = Repo.create(bundle.path / "objects", "--bare")
    subprocess.run(["git", "unpack-objects"], cwd=objects.path, input=files["objects.pack"])
    assert "Not for the auditor" not in objects.git("cat-file", "--batch-all-objects", "--batch")

    def refusal(changes):
        with zipfile.ZipFile(bundle.path / "bundle.zip", "w") as archive:
            for name, data in {**files, **changes}.items():
                archive.writestr(name, data)
        return bundle.comet(*check, code=1).json["error"]["message"]

    assert "archive is not" in refusal({"archive/greet-1.0.0.zip": b"other"})
    unsigned = {**json.loads(files["release.dsse.json"]), "signatures": []}
    assert "not signed" in refusal({"release.dsse.json": json.dumps(unsigned)})
    assert "not those" in refusal({"bundle.json": '{"version": 1}'})
    ids = objects.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()
    trial = next(name for name in files if "trial-" in name).partition("-")[2].split(".")[0]
    rest = "\n".join(each for each in ids if each != trial).encode()
    packer = ["git", "pack-objects", "--stdout"]
    pack = subprocess.run(packer, cwd=objects.path, input=rest, capture_output=True).stdout
    assert trial in refusal({"objects.pack": pack})
    assert "records/" in refusal({next(name for name in files if "trial-" in name): "{}"})
    bundle.write("bundle.zip", "No zip file")
    bundle.comet(*check, code=2)


def test_no_key_vouches_for_an_unsigned_release(ready, manager):
    ready.comet("publish", "greet", "1.0")
    ready.comet("evidence", "export", "greet", "1.0")
    bundle = ready.path / ".git/comet/releases/greet-1.0.evidence.zip"
    refusal = ready.comet("evidence", "check", bundle, "--key", f"{manager.path}.pub", code=1)
    assert "the release is not signed" in refusal.text
    ready.follow(refusal)


def test_an_adopted_skill_is_published_as_legacy_and_stays_so_in_hindsight(repo):
    repo.comet("init", "--adopt")
    repo.commit()
    repo.comet("publish", "greet", "1.0.0")
    evaluate(repo, "greet")
    assert "legacy" in repo.follow(repo.comet("evidence", "export", "greet", "1.0.0")).text
    assert "when released:  legacy" in repo.comet("audit", "--status", "legacy").text
