"""What `publish`, `releases`, `evidence export` and `evidence check` say."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from comet_git.git.remote import Remote
from comet_git.model.audit import AuditedRelease
from comet_git.model.codec import encode
from comet_git.model.commands import comet
from comet_git.model.wording import count, short
from comet_git.release.bundle import Checked
from comet_git.release.publish import Publication
from comet_git.reports.audit_findings import release_json, release_lines
from comet_git.reports.report import Report, columns
from comet_git.reports.verdicts import gate_report, judgement_lines, verdict_json


def publication_report(done: Publication, remote: Remote | None, for_real: str | None) -> Report:
    """`for_real` is the same command without `--dry-run`, where that was given."""
    report, release = gate_report(done.judgement), done.release
    if release is None or release.archive is None:
        return replace(report, data={**report.data, "release": None})
    verb = "would publish" if for_real else "published"
    lines = [
        f"comet: {verb} {release.tag} at {short(release.commit)}",
        *judgement_lines(done.judgement),
        f"archive: {done.archive}",
        f"sha256: {release.archive.sha256}",
    ]
    data = {"release": encode(release), "archive": str(done.archive), "dry_run": bool(for_real)}
    push = None
    if remote:
        tag = shlex.join(("git", "push", remote.name, f"refs/tags/{release.tag}"))
        push = f"{comet('evidence', 'sync', remote.name)} && {tag}"
    return Report(lines, {**report.data, **data}, for_real or push)


def releases_report(releases: Sequence[AuditedRelease], warnings: Sequence[str]) -> Report:
    lines = [f"warning: {each}" for each in warnings]
    lines += (line for release in releases for line in release_lines(release))
    lines.append(f"comet: {count(len(releases), 'release')} in the ledger")
    return Report(lines, {"releases": [release_json(each) for each in releases]})


def checked_report(checked: Checked, *, key_given: bool) -> Report:
    release, verdict = checked.release, checked.verdict
    assert release.archive
    signed = [f"signed by {checked.signer} with {', '.join(checked.keys)}"] if checked.keys else []
    lines = [
        f"comet: {release.tag} at {short(release.commit)} holds",
        *columns([(verdict.path, verdict.status, verdict.reason)]),
        f"published on {release.created[:10]} by {release.author}, {''.join(signed) or 'unsigned'}",
        f"{release.archive.name} sha256: {release.archive.sha256}",
    ]
    if not checked.signatures_required:
        lines.append("note: its policy asks for no signatures, so each trial is its author's word")
    if not key_given:
        lines.append("note: anyone can make a bundle; --key checks that a key you trust made this")
    data = {
        "release": encode(release),
        "skills": [verdict_json(verdict)],
        "signer": checked.signer,
        "keys": list(checked.keys),
        "signatures_required": checked.signatures_required,
    }
    return Report(lines, data)
