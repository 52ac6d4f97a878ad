#!/bin/sh
set -e
mkdir -p skills/incident-update/evals/outage
cat > skills/incident-update/SKILL.md <<'END'
---
name: incident-update
description: Writes a status update for customers. Use when the user reports an outage or incident.
---

1. Read [the house style](../house-style/SKILL.md), and follow it.
2. Write UPDATE.md, with the headings "Impact", "What we are doing" and "Next update".
END
cat > skills/incident-update/evals/outage/task.yaml <<'END'
prompt: Logins have failed since 09:00 UTC and we are rolling back. Tell our customers.
checks:
  - {file: UPDATE.md, contains: [Impact, What we are doing, Next update]}
END
