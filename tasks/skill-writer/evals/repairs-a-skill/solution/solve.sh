#!/bin/sh
set -e
cd skills/csv-report
cat > SKILL.md <<'END'
---
name: csv-report
description: Totals the columns of a CSV file. Use when the user asks for a report on a CSV file.
---

1. Read the CSV file, and total each numeric column.
2. Write the totals to REPORT.md as a table, in [our layout](references/layout.md).
END
mkdir -p evals/sales/workspace
printf 'units\n2\n3\n' > evals/sales/workspace/sales.csv
cat > evals/sales/task.yaml <<'END'
prompt: Give me a report on sales.csv.
checks:
  - {file: REPORT.md, contains: [Column, Total, "5"]}
END
