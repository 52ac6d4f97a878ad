"""The entry point, and the one error boundary: expected errors are a line, bugs get a log."""

import errno
import os
import sys
from collections.abc import Sequence

from comet_git.model.errors import CannotCheck, CometError, Exit
from comet_git.reports.report import Report, emit, error_report


def main() -> None:
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    try:
        return _dispatch(arguments)
    except CometError as error:
        report = error_report(error)
    except KeyboardInterrupt:
        error_fields = ("interrupted", "interrupted")
        report = Report(["comet: interrupted"], exit=Exit.INTERRUPTED, error=error_fields)
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again while closing stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.CANNOT_CHECK
    except OSError as error:
        code = "disk_full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "system_error"
        report = error_report(CannotCheck(code, str(error)))
    except Exception as error:
        report = error_report(CannotCheck("internal_error", _log_bug(error)))
    emit(report, as_json="--json" in arguments, stream=sys.stderr)
    return report.exit


def _dispatch(arguments: Sequence[str]) -> int:
    # Every push comes this way, and importing Click would take a third of its time.
    if list(arguments[:2]) == ["hooks", "run"] and not any(a.startswith("-") for a in arguments):
        from comet_git.cli.hook_entry import HOOKS, run_hook

        if len(arguments) > 2 and arguments[2] in HOOKS:
            return run_hook(arguments[2], arguments[3:])
    from comet_git.cli.group import invoke

    return invoke(arguments)


def _log_bug(error: Exception) -> str:
    import tempfile
    import traceback

    with tempfile.NamedTemporaryFile("w", prefix="comet-git-", suffix=".log", delete=False) as log:
        traceback.print_exception(error, file=log)
    return f"internal error: {error!r}. This is a bug; the details are in {log.name}"
