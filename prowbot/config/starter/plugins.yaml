# Which plugins run where, and their options. This is Prow's format: a plugins.yaml from Prow can replace this file.
# Every option is listed in docs/reference/configuration.md.

plugins:
  # An organisation or account, or a single repository as ORG/REPO. Events from anywhere else are ignored.
  your-org:
    plugins:
      - approve # /approve, and the `approved` label
      - assign # /assign, /cc
      - cherrypicker # /cherry-pick
      - hold # /hold
      - label # /kind, /area, /priority, /label, ...
      - lgtm # /lgtm
      - lifecycle # /close, /reopen
      - size # labels a pull request by its size
      - trigger # /retest, /ok-to-test
      - wip # labels drafts, and titles that start with WIP

lgtm:
  - repos: [your-org]
    review_acts_as_lgtm: true # an approving review on GitHub counts as /lgtm

triggers:
  - repos: [your-org]
    trigger_github_workflows: true # /retest reruns failed GitHub Actions runs

label:
  additional_labels: # what /label may set
    - duplicate
    - question
