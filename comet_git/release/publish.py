"""Publishing a version: the archive, the tag, and last the record, which makes it a release.

A failure takes back what was made. After a kill, the same command finds the tag and finishes.
"""

import contextlib
from pathlib import Path

from comet_git.evidence.trust import trusted
from comet_git.gate.approvals import for_publishing, given
from comet_git.gate.gate import Gate, Scope
from comet_git.gate.tags import TAGS, normal_version, release_tag
from comet_git.git.committing import make_tag, write_atomically
from comet_git.git.locks import locked
from comet_git.model.commands import comet
from comet_git.model.errors import BadInput, Rejected
from comet_git.model.fingerprint import sha256
from comet_git.model.release import Archive, Release, VerdictSummary
from comet_git.model.stamps import new_id, timestamp
from comet_git.model.values import immutable
from comet_git.model.verdict import CommitVerdict
from comet_git.model.wording import short
from comet_git.project.project import Project
from comet_git.release.package import package, package_name


@immutable
class Publication:
    judgement: CommitVerdict
    release: Release | None = None
    """None where the gate refuses."""
    archive: Path | None = None


def publish(
    gate: Gate, tip: Project, path: str, version: str, folder: Path | None, *, dry_run: bool
) -> Publication:
    repo, version, tag = gate.repo, normal_version(version), release_tag(path, version)
    with locked(repo, "publish"):
        gate.ledger.refresh()
        tagged = _require_unused(gate, tip, path, tag)
        own = repo.is_ancestor(tip.commit, "HEAD")
        judgement = gate.judge(Scope(tip.commit, lands=True, own=own, tag=TAGS + tag), tip)
        if not judgement.allowed:
            return Publication(judgement)
        repo.require_identity()
        gate.require_signer(tip, Release.KIND)
        if not (dry_run or gate.ledger.tip):
            gate.ledger.begin()
        inputs, policy = gate.inputs(tip, path), gate.policy(tip)
        data = package(inputs.skill, gate.projects.objects)
        archive = Archive(package_name(inputs.skill, version), sha256(data))
        approvals = given(gate.ledger, policy, for_publishing(path, inputs.digest, version))
        release = Release(
            id=new_id(),
            commit=tip.commit,
            created=timestamp(),
            author=repo.author,
            skill=path,
            version=version,
            tag=tag,
            inputs=inputs.digest,
            policy=policy,
            policy_commit=(gate.authority or tip).commit,
            ledger=gate.ledger.tip,
            verdict=VerdictSummary.of(judgement.verdicts[0]),
            archive=archive,
            approvals=tuple(each.record.id for each in approvals if each.trusted),
            cells=inputs.fingerprints,
        )
        file = (folder or repo.state_dir / "releases") / archive.name
        if folder and file.exists() and file.read_bytes() != data:
            raise BadInput("file_exists", f"{file} exists, with other content", "git status")
        if not dry_run:
            _make(gate, release, file, data, tagged=tagged)
        return Publication(judgement, release, file)


def _require_unused(gate: Gate, tip: Project, path: str, tag: str) -> bool:
    """Returns whether an unfinished `publish` has left the tag on this commit."""
    repo, again = gate.repo, comet("audit", "--tag", tag)
    for release in trusted(gate.ledger, gate.policy(tip), Release, path):
        if release.tag == tag:
            message = f"{tag} was published at {short(release.commit)}; choose another version"
            raise Rejected("already_published", message, again)
    found = repo.objects.lookup(TAGS + tag)
    if found and (found == tip.commit or repo.commit_at(found) != tip.commit):
        message = f"the tag {tag} exists, and is no annotated tag of {short(tip.commit)}"
        raise Rejected("tag_exists", message, again)
    return found is not None


def _make(gate: Gate, release: Release, file: Path, data: bytes, *, tagged: bool) -> None:
    repo, verdict = gate.repo, release.verdict
    assert verdict and release.archive
    with contextlib.ExitStack() as undo:
        if not file.exists():
            undo.callback(file.unlink, missing_ok=True)
        write_atomically(file, data)
        if not tagged:
            message = (
                f"{release.skill} {release.version}\n\n{verdict.status}: {verdict.reason}\n"
                f"{release.archive.name} sha256:{release.archive.sha256}"
            )
            make_tag(repo, release.tag, release.commit, message)
            undo.callback(repo.attempt, "update-ref", "-d", TAGS + release.tag, shielded=True)
        gate.ledger.append([release])
        undo.pop_all()
