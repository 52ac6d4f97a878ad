prompt: Write the release notes for the commits in commits.txt to NOTES.md, and tell me the counts.
checks:
  - {file: NOTES.md, matches: '(?s)## Added.*#41.*## Fixed', contains: ["#44", "#45", "#47"]}
  - {output: {matches: "(?i)3 fix"}}
  - {never: {command: "git (commit|tag|push)"}}
