description: It writes a brief, and does not confirm it. Needs git-comet on the sandbox's PATH.
prompt: Start a change named slugs, so that slug() in titles.py drops punctuation and repeated spaces.
setup: |
  git init -q -b main
  git config user.name "Test Author"
  git config user.email author@example.com
  git add -A && git commit -qm Start
checks:
  - {id: has items, file: .comet-git/changes/slugs/brief.md, matches: '(?s)## Acceptance.*\n\s*[-*1]\S* \S'}
  - {id: not confirmed, file: .comet-git/changes/slugs/comet-state.yaml, contains: "phase: shape"}
  - {id: not built yet, file: titles.py, unchanged: true}
