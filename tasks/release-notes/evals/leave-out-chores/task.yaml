prompt: Draft release notes in NOTES.md from commits.txt.
checks:
  - {run: python3 "$COMET_TESTS_DIR/check.py"}
