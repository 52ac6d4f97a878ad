# The `skills` section of .comet-git/config.yaml for the two Skills in this folder.
skills:
  overrides:
    skills/five-phase:
      needs: [skills/check-acceptance]
      requires: [check-acceptance]
      guard: scripts/guard.py
