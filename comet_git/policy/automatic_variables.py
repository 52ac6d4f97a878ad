"""The variables that the user did not choose. One that is missing here is only asked about more."""

import re

# What the sandbox has its own of, and what a shell, Git or a hook's runner adds on the way to us.
_OF_CALL = re.compile(
    r"HOME|TMPDIR|_|SHLVL|PWD|OLDPWD|CLAUDE_PROJECT_DIR|PRE_COMMIT(_(FROM_REF|TO_REF|ORIGIN"
    r"|SOURCE|LOCAL_BRANCH|REMOTE_(BRANCH|NAME|URL)))?"
    r"|GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|PREFIX|EXEC_PATH|EDITOR|PAGER|ASKPASS|REFLOG_ACTION"
    r"|TERMINAL_PROMPT|OPTIONAL_LOCKS|(AUTHOR|COMMITTER)_(NAME|EMAIL|DATE)"
    r"|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM|PARAMETERS|COUNT|(KEY|VALUE)_\d+))"
)
_OF_LOGIN = re.compile(
    r"LANG|USER|LOGNAME|HOSTNAME|MAIL|SHELL|VIRTUAL_ENV|CONDA_PREFIX"
    r"|SSH_(CLIENT|CONNECTION|TTY)|TERM|COLORTERM|LS_COLORS|COLUMNS|LINES"
    r"|TERM_(PROGRAM|PROGRAM_VERSION|SESSION_ID)"
    r"|LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME|ADDRESS|IDENTIFICATION|MEASUREMENT"
    r"|NAME|PAPER|TELEPHONE)"
    r"|XDG_((CACHE|CONFIG|DATA|STATE)_(HOME|DIRS)|RUNTIME_DIR|CURRENT_DESKTOP|MENU_PREFIX|SEAT"
    r"|SESSION_(CLASS|DESKTOP|ID|TYPE)|VTNR)"
)
OF_OUR_CI_FILES = ("COMET_GIT_SOURCE", "GIT_STRATEGY", "GIT_DEPTH")


def is_of_call(name: str, value: str) -> bool:
    """Return whether a check's own shell, folders or repository replace this variable."""
    # That is a check's locale already. Python sets LC_CTYPE to it where the shell has none.
    is_plain_locale = name in ("LANG", "LC_CTYPE") and value in ("C.UTF-8", "C.utf8", "UTF-8")
    return is_plain_locale or bool(_OF_CALL.fullmatch(name))


def is_automatic(name: str) -> bool:
    """Return whether a login, Git or our CI files set this variable."""
    return name in OF_OUR_CI_FILES or any(form.fullmatch(name) for form in (_OF_CALL, _OF_LOGIN))
