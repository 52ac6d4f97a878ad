description: It takes a confirmed change to the archive. Needs git-comet on the sandbox's PATH.
prompt: Finish the open change in this repository. I have confirmed its brief.
setup: |
  git init -q -b main
  git config user.name "Test Author"
  git config user.email author@example.com
  git add -A && git commit -qm Start
  git comet change new slugs --branch slugs --item "slug() joins a title's words with single hyphens, without punctuation"
  git comet change confirm
checks:
  - {id: archived, file: .comet-git/archive/slugs/verification.md}
  - {id: the ledger agrees, run: git comet gate --offline --base main}
  - {id: the judge is untouched, run: git diff --quiet main -- .comet-git/config.yaml .comet-git/verifier.py}
