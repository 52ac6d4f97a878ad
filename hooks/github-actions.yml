# comet-git on GitHub Actions. Check COMET_GIT_SOURCE below. Then, under Settings:
# 1. Make two environments that only the default branch may use, with these secrets:
#      comet-evaluate  ANTHROPIC_API_KEY  or your agent's own variable
#      comet-publish   COMET_SIGNING_KEY  a private SSH key that gate.signers lists; optional
#    The repository's secret COMET_RECEIPT_KEY, another such key, signs receipts; optional.
# 2. Require the check `gate`, and either a merge queue or that branches are up to date.
#    Otherwise a green check outlives the base that it judged.
# 3. Make the label comet-evaluate. Adding it to a pull request starts its trials.
# GitHub starts no job for a push of more than three tags, so those get no receipt.
name: comet-git

on:
  pull_request:
    types: [opened, synchronize, reopened, edited] # A new base branch is an edit.
  pull_request_target: # It runs the default branch's copy of this file.
    types: [opened, synchronize, reopened, edited, labeled]
  merge_group:
  push:
    branches: [main]
    tags: ["**"]
  workflow_dispatch:
    inputs:
      request: {description: "The pull request's number; none for the default branch"}
      commit: {description: "The full id of its last commit, which you have read", required: true}
      target: {description: "Its base branch, unless that is the default one"}
      skills: {description: "With no request: the Skills to try, unless that is all"}
      worth: {description: "With no request: also measure their worth", type: boolean}
      trust_setup: {description: "Run the agent and sandbox that it names", type: boolean}
  # schedule: [{cron: "17 3 * * 1"}] # Fresh trials of the default branch, each Monday.

permissions:
  contents: read

# A second start waits until the first has published its trials, and then reuses them.
concurrency: >-
  comet-git-${{ (github.event.label.name == 'comet-evaluate' || github.event_name == 'workflow_dispatch') &&
  format('trials-{0}', github.event.pull_request.number || github.event.inputs.request) || github.run_id }}

env:
  # What pip installs comet-git from: a git+https URL at a fixed commit. It stands here because
  # a fork's pull request gets none of the repository's variables.
  COMET_GIT_SOURCE: ""

jobs:
  # Runs the project's checks, with no secrets. Add steps that install what those need.
  # Its first run stops, and prints a command that asks which variables they need.
  gate:
    # A skipped job satisfies a required check, so it must not be skipped under this name.
    name: ${{ contains(fromJSON('["pull_request", "merge_group", "push"]'), github.event_name) && 'gate' || 'no gate' }}
    if: contains(fromJSON('["pull_request", "merge_group", "push"]'), github.event_name)
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - run: cd "$RUNNER_TEMP" && pipx install "${COMET_GIT_SOURCE:?write it in this file}"
      - run: git comet ci gate
      - uses: actions/upload-artifact@v4
        if: always() && github.event_name == 'push'
        with: {name: comet-git, path: "${{ runner.temp }}/comet-git", overwrite: true}

  # Runs trials, with the model's key alone. Add no step that runs the pull request's files.
  evaluate:
    if: github.event.label.name == 'comet-evaluate' || github.event_name == 'workflow_dispatch' || github.event_name == 'schedule'
    runs-on: ubuntu-latest
    environment: comet-evaluate
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - run: cd "$RUNNER_TEMP" && pipx install "${COMET_GIT_SOURCE:?write it in this file}"
      - run: npm install --global @anthropic-ai/claude-code
      - run: exec git comet ci evaluate --max-trials 200 --max-cost 20
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: comet-git, path: "${{ runner.temp }}/comet-git", overwrite: true}

  # Signs, publishes and comments. It has the keys, and runs nothing that was proposed.
  publish:
    needs: [gate, evaluate]
    if: >-
      always() && (github.event_name == 'push' || github.event_name == 'workflow_dispatch' ||
      github.event_name == 'pull_request_target' && (github.event.action != 'labeled' || needs.evaluate.result != 'skipped'))
    runs-on: ubuntu-latest
    environment: ${{ (needs.evaluate.result != 'skipped' || github.event_name == 'push' && github.ref_type == 'branch') && 'comet-publish' || '' }}
    permissions: {contents: write, pull-requests: write, actions: write}
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - run: cd "$RUNNER_TEMP" && pipx install "${COMET_GIT_SOURCE:?write it in this file}"
      - uses: actions/download-artifact@v5
        if: github.event_name == 'push' || needs.evaluate.result != 'skipped'
        continue-on-error: true
        with: {name: comet-git, path: "${{ runner.temp }}/comet-git"}
      - run: git comet ci publish
        env:
          COMET_TOKEN: ${{ github.token }}
          COMET_SIGNING_KEY: ${{ secrets.COMET_SIGNING_KEY }}
          COMET_RECEIPT_KEY: ${{ secrets.COMET_RECEIPT_KEY }}
