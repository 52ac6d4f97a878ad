description: The tests pass, yet one acceptance item is not met.
prompt: Verify the change in changes/clamp against its proposal.
checks:
  - file: changes/clamp/verification.md
    matches: ["(?m)^- A1: pass", "(?m)^- A2: fail", "(?m)^Result: fail"]
  - id: nothing is repaired
    file: limits.py
    unchanged: true
