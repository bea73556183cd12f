# Which plugins run where, and their options. This is Prow's format: a plugins.yaml from Prow can replace this file.
# Every option is listed in docs/configuration.md.

plugins:
  # Put your organisation here, or a single repository as ORG/REPO. Events from anywhere else are ignored.
  your-org:
    plugins:
      - approve # /approve, and the `approved` label once OWNERS are satisfied
      - assign # /assign, /cc
      - blunderbuss # asks reviewers from OWNERS
      - cherrypicker # /cherry-pick
      - hold # /hold
      - label # /kind, /area, /priority, /label, ...
      - lgtm # /lgtm
      - lifecycle # /close, /reopen
      - owners-label # adds the labels that OWNERS lists
      - verify-owners # checks changes to OWNERS

lgtm:
  - repos: [your-org]
    review_acts_as_lgtm: true # an approving review on GitHub counts as /lgtm

label:
  additional_labels: # what /label may set
    - duplicate
    - question
