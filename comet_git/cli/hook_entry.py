"""`hooks run`, without Click."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace

from comet_git.git.objects import path_text
from comet_git.git.remote import Remote, require_remote
from comet_git.git.repository import Repository
from comet_git.reports.report import Report, emit
from comet_git.reports.verdicts import push_report


def _pre_push(repo: Repository, arguments: Sequence[str], text: str) -> Report:
    from comet_git.gate.pre_push import parse_updates, pre_commit_updates, pre_push

    updates = parse_updates(text) or pre_commit_updates(repo, os.environ)
    if arguments:
        remote = Remote(repo, *arguments[:2])
    else:
        remote = require_remote(repo, os.environ.get("PRE_COMMIT_REMOTE_NAME"))
    judged = pre_push(repo, remote, updates)
    report = push_report(judged.refs)
    return replace(report, lines=[*judged.warnings, *report.lines])


def _pre_receive(repo: Repository, arguments: Sequence[str], text: str) -> Report:
    from comet_git.gate.pre_receive import parse_updates, pre_receive

    return push_report(pre_receive(repo, parse_updates(text)))


HOOKS: dict[str, Callable[[Repository, Sequence[str], str], Report]] = {
    "pre-push": _pre_push,
    "pre-receive": _pre_receive,
}


def run_hook(name: str, arguments: Sequence[str]) -> int:
    report = HOOKS[name](Repository(), arguments, path_text(sys.stdin.buffer.read()))
    emit(report, stream=sys.stderr)
    return report.exit
