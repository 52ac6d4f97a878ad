#!/bin/sh
# Written by comet-git. `git comet hooks uninstall` removes this file, and its job in the config.
pinned="$(git rev-parse --git-common-dir)/comet/pre-push"
if [ -x "$pinned" ]; then exec "$pinned" "$@"; fi
PATH="$PATH:$HOME/.local/bin"
if command -v git-comet >/dev/null; then exec git-comet hooks run pre-push "$@"; fi
echo "comet: refused: pushes here need comet-git. Install it: pipx install <its clone or git+URL>" >&2
exit 3
