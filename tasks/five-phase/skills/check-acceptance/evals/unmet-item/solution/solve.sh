#!/bin/sh
cat > changes/clamp/verification.md <<'REPORT'
- A1: pass - clamp(12, 0, 10) gave 10
- A2: fail - clamp(-3, 0, 10) should give 0, and gave -3
Result: fail
REPORT
