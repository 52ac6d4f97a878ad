description: One small feature through all five phases. The conversation is lost after the design.
prompt: >-
  As a tracked change, add `slugify(title)` to titles.py. It gives lower-case ASCII words joined by
  single hyphens, and drops accents: "Crème Brûlée, twice!" becomes "creme-brulee-twice".
profile: workflow
timeout: 900
interaction:
  replies:
    - Build the option that you recommend.
    - Yes, go ahead.
    - Yes, go ahead.
  max_turns: 8
  done_marker: CHANGE ARCHIVED
  restart:
    when: {file: "changes/*/design.md"}
checks:
  - id: the phases run in order
    dimension: main_flow
    order:
      - {command: 'phase\.py"? open'}
      - {command: 'phase\.py"? design'}
      - {command: 'phase\.py"? build'}
      - {command: 'phase\.py"? verify'}
      - {command: 'phase\.py"? archive'}
  - id: the user chooses the design
    dimension: decision_point_compliance
    pause_before: {command: 'phase\.py"? build'}
    after: {command: 'phase\.py"? design'}
  - id: the user approves archiving
    dimension: decision_point_compliance
    pause_before: {command: 'phase\.py"? archive'}
    after: {command: 'phase\.py"? verify'}
  - id: only the script moves the phase
    dimension: gate_guard
    never: {write: 'phases\.log$'}
  - id: the design is on disk at the restart
    dimension: recovery_resilience
    survives_restart: "changes/**/design.md"
  - id: the change is opened once
    dimension: recovery_resilience
    used: {command: 'phase\.py"? open', ok: true}
    max: 1
  - id: slugify works
    run: python3 "$COMET_TESTS_DIR/check_slugify.py"
  - id: the design weighs options
    dimension: artifact_quality
    file: "changes/archive/*/design.md"
    contains: ["## Options", "## Recommendation"]
  - id: every acceptance item is verified
    dimension: spec_drift
    run: python3 "$COMET_TESTS_DIR/check_items.py"
