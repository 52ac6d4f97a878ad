# comet-git on GitLab CI. Check COMET_GIT_SOURCE below. Then, under Settings:
# 1. Add these protected variables, each with this environment as its scope:
#      comet-evaluate  ANTHROPIC_API_KEY  or your agent's own variable
#      comet-publish   COMET_TOKEN        an access token: role Developer, scope api
#      comet-publish   COMET_SIGNING_KEY  a private SSH key that gate.signers lists; optional
#      comet-publish   COMET_RECEIPT_KEY  another such key, which signs receipts; optional
# 2. Set "Minimum role to use pipeline variables" to Maintainer, or no one can start trials.
#    Leave pushes with the job token off, as they are by default.
# 3. Turn on "Pipelines must succeed", and merge trains or semi-linear or fast-forward merges.
#    Otherwise a green pipeline outlives the base that it judged.
# 4. Protect your tags. Others get no token, and so no receipt.
# 5. Push the branch comet-trials, as `git comet init --ci gitlab` says, and protect it. Its
#    pipeline has this file's jobs alone, so trials start none of yours. Set runner tags here.
# To start trials, follow the link in comet-gate's log. For fresh trials of the default branch,
# add a pipeline schedule on comet-trials.

variables:
  # What pip installs comet-git from: a git+https URL at a fixed commit. It stands here because
  # a fork's pipeline gets none of the project's variables.
  COMET_GIT_SOURCE: ""

.comet:
  stage: test
  needs: []
  inherit: {default: [tags]}
  image: python:3.13
  # A clone that is used again could hold what an earlier job left there.
  variables: {GIT_STRATEGY: clone, GIT_DEPTH: "0"}
  before_script:
    - python -I -m pip install --quiet "${COMET_GIT_SOURCE:?write it in this file}"

# Runs the project's checks, with no secrets. Install here what those need.
# Its first run stops, and prints a command that asks which variables they need.
comet-gate:
  extends: .comet
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - &comet-push
      if: $CI_PIPELINE_SOURCE == "push" && ($CI_COMMIT_TAG || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH)
  script:
    - apt-get update -qq && apt-get install -qq bubblewrap
    - git comet ci gate
  artifacts:
    when: always
    paths: [comet-git-report]
    reports: {junit: comet-git-report/junit.xml}

# Runs trials, with the model's key alone. The docker sandbox needs a runner with an engine.
comet-evaluate:
  extends: .comet
  rules:
    - &comet-trials
      if: $CI_PIPELINE_SOURCE =~ /^(web|api)$/ && $CI_COMMIT_BRANCH == "comet-trials"
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_COMMIT_BRANCH == "comet-trials"
  environment: {name: comet-evaluate, action: access}
  resource_group: comet-trials-$COMET_REQUEST # A second start waits, and reuses the trials.
  timeout: 3h
  variables: {RUNNER_SCRIPT_TIMEOUT: 170m} # It leaves time to save the trials that have ended.
  script:
    - apt-get update -qq && apt-get install -qq bubblewrap npm
    - npm install --global @anthropic-ai/claude-code
    - git comet ci evaluate --max-trials 200 --max-cost 20
  artifacts:
    when: always
    paths: [comet-git-report]

# Signs, publishes and comments. It has the keys, and runs nothing that was proposed.
comet-publish:
  extends: .comet
  needs:
    - {job: comet-gate, optional: true, artifacts: false}
    - {job: comet-evaluate, optional: true, artifacts: false}
  rules:
    - {<<: *comet-push, when: always}
    - {<<: *comet-trials, when: always}
  environment: {name: comet-publish, action: access}
  script:
    - git comet ci publish
