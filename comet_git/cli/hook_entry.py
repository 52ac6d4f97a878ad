"""`hooks run`, without Click."""

import sys
from collections.abc import Callable, Sequence

from comet_git.gate.pre_push import parse_updates, pre_push
from comet_git.git.objects import path_text
from comet_git.git.remote import Remote, require_remote
from comet_git.git.repository import Repository
from comet_git.reports.report import Report, emit
from comet_git.reports.verdicts import push_report


def _pre_push(repo: Repository, arguments: Sequence[str], text: str) -> Report:
    remote = Remote(repo, *arguments[:2]) if arguments else require_remote(repo, None)
    return push_report(pre_push(repo, remote, parse_updates(text)))


HOOKS: dict[str, Callable[[Repository, Sequence[str], str], Report]] = {"pre-push": _pre_push}


def run_hook(name: str, arguments: Sequence[str]) -> int:
    report = HOOKS[name](Repository(), arguments, path_text(sys.stdin.buffer.read()))
    emit(report, stream=sys.stderr)
    return report.exit
