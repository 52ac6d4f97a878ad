#!/bin/sh
set -e
printf 'import re\n\n\ndef slug(title):\n    return "-".join(re.findall(r"\\w+", title.lower()))\n' > titles.py
git commit -qm "Join words with single hyphens" titles.py
echo '{summary: Split the title into words, items: [{id: A1, done: true}]}' | git comet change submit --handoff -
git comet verify
git comet change archive
