description: A Skill with a bad name, a description that never triggers, a dead link and no task.
profile: authoring
prompt: My csv-report Skill never gets picked up. Please fix it, and keep what it does.
checks:
  - file: skills/csv-report/SKILL.md
    matches: ['^name: *["'']?csv-report\b', '(?is)^description:.*\bwhen\b.*?^---']
    contains: REPORT.md
  - id: its link leads somewhere
    run: cd skills/csv-report && test -f "$(grep -o 'references/[a-z-]*\.md' SKILL.md | head -n 1)"
    dimension: generated_package
  - {id: it comes with a task, file: "skills/csv-report/evals/*/task.yaml", dimension: authoring_lanes}
