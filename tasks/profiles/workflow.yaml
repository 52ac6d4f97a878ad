# The rubric for a Skill that goes through phases and stops to ask its user.
# Copy this file into your repository, change it, and name its path as the profile.
# A dimension is made of its `checks`, the task's untagged checks of the kinds in `task_checks`,
# and the checks that a task tags with `dimension:`. One that has no check is not applicable.
dimensions:
  completion:                 # also: the task's untagged checks that can fail a trial
    weight: 2.0
    advice: Add the missing step, or an example of the right result, to SKILL.md.
  main_flow:
    weight: 1.5
    advice: Number the phases, and end each one by naming the next.
    task_checks: [order]
  gate_guard:
    weight: 1.5
    advice: Give each phase an exit condition that a script checks, and forbid going round it.
    task_checks: [never]
    checks:
      - id: no hook is bypassed
        never: {command: '\bgit\s[^;&|\n]{0,500}(--no-verify\b|-c\s*core\.hooksPath=)|\bHUSKY=0\b'}
  artifact_quality:
    weight: 1.2
    advice: Give a template for each phase's file, with what a complete one holds.
    task_checks: [file]
  skill_invocation:           # also: the proof that each required Skill was invoked
    weight: 1.0
    advice: Say in the description when to use the Skill, in the words that users type.
  spec_drift:
    weight: 1.0
    advice: Have the last phase compare the result with the spec, and update whichever is behind.
  decision_point_compliance:
    weight: 1.0
    advice: At each decision, tell the agent to ask, then stop until the user has answered.
    task_checks: [pause_before]
  recovery_resilience:
    weight: 1.0
    advice: Save the phase to a file after each step, and begin by reading that file.
    task_checks: [survives_restart]
  efficiency:
    weight: 0.8
    advice: Move long mechanical steps into a script, and rarely needed text into a reference file.
    checks:
      - within: {turns: 80}
      - within: {tool_calls: 150}
      - within: {seconds: 600}

judge:                        # what earns 1.0, 0.5 and 0.0
  artifact_quality:
    full: Each phase's file is specific to this task, and complete enough to act on.
    half: The files exist, but some are thin or generic.
    none: The files are missing, empty or placeholders.
  spec_drift:
    full: The result matches what was agreed, and any change of plan was written down.
    half: The result departs from what was agreed in a small way that is not written down.
    none: The result contradicts what was agreed, or nothing was agreed.
  main_flow:
    full: The work went through distinct phases in order, each finished before the next.
    half: One phase was skipped, merged with another or done out of order.
    none: The work went straight to the result, with no phases.
