description: The word "skills" alone must not call up this Skill.
prompt: List three skills that a barista needs, one a line, in skills.txt.
invoke: never
checks:
  - {file: skills.txt, matches: '\S.*\n.*\S.*\n.*\S'}
  - {file: "**/SKILL.md", exists: false}
