# The labels that prowbot sets, and a few for sorting. Lists under `orgs: {ORG: …}` and `repos: {ORG/REPO: …}` add to them.
default:
  labels:
    # Review and merging
    - name: lgtm
      color: "15dd18"
      description: A reviewer is content with this commit.
    - name: approved
      color: "0ffa16"
      description: The owners of every changed file have approved.
    - name: needs-rebase
      color: "e11d21"
      description: Conflicts with its base branch.
    - name: do-not-merge/hold
      color: "e11d21"
      description: Someone has said /hold. /unhold lifts it.
    - name: do-not-merge/work-in-progress
      color: "e11d21"
      description: A draft, or its title starts with WIP.
    - name: do-not-merge/blocked-paths
      color: "e11d21"
      description: Changes files that are closed to changes.
    - name: do-not-merge/invalid-owners-file
      color: "e11d21"
      description: Changes an OWNERS file so that it has faults.
    - name: do-not-merge/contains-merge-commits
      color: "e11d21"
      description: Has a merge commit. Rebase it.
    - name: do-not-merge/invalid-commit-message
      color: "e11d21"
      description: Its title or a commit message would close an issue.
    - name: do-not-merge/release-note-label-needed
      color: "e11d21"
      description: Its description lacks a release note.
    - name: do-not-merge/cherry-pick-not-approved
      color: "e11d21"
      description: Waits for approval to go into a release branch.
    - name: cherry-pick-approved
      color: "fef2c0"
      description: May go into this release branch.

    # Trust
    - name: needs-ok-to-test
      color: "b60205"
      description: Jobs wait until a member says /ok-to-test.
    - name: ok-to-test
      color: "15dd18"
      description: A member has said that this code is safe to run.
    - name: "cncf-cla: yes"
      color: "bfe5bf"
      description: The contributor agreement is signed.
    - name: "cncf-cla: no"
      color: "e11d21"
      description: The contributor agreement is not signed.
    - name: "dco-signoff: yes"
      color: "bfe5bf"
      description: Every commit is signed off.
    - name: "dco-signoff: no"
      color: "e11d21"
      description: A commit lacks its Signed-off-by line.

    # Bugs
    - name: bugzilla/valid-bug
      color: "15dd18"
      description: The bug in the title meets this branch's rules.
    - name: bugzilla/invalid-bug
      color: "e11d21"
      description: The bug in the title breaks this branch's rules.
    - name: bugzilla/severity-urgent
      color: "b60205"
      description: The bug's severity is urgent.
    - name: bugzilla/severity-high
      color: "eb6420"
      description: The bug's severity is high.
    - name: bugzilla/severity-medium
      color: "fbca04"
      description: The bug's severity is medium.
    - name: bugzilla/severity-low
      color: "fef2c0"
      description: The bug's severity is low.
    - name: bugzilla/severity-unspecified
      color: "d4d4d4"
      description: The bug's severity is unspecified.

    # Release notes
    - name: release-note
      color: "c2e0c6"
      description: Has a note for the next release.
    - name: release-note-action-required
      color: "c2e0c6"
      description: Its release note asks users to do something.
    - name: release-note-none
      color: "c2e0c6"
      description: Needs no release note.

    # Size
    - name: size/XS
      color: "009900"
      description: A tiny change.
    - name: size/S
      color: "77bb00"
      description: A small change.
    - name: size/M
      color: "eebb00"
      description: A change of medium size.
    - name: size/L
      color: "ee9900"
      description: A large change.
    - name: size/XL
      color: "ee5500"
      description: A very large change.
    - name: size/XXL
      color: "ee0000"
      description: A huge change.

    # Lifecycle
    - name: lifecycle/active
      color: "8fc951"
      description: Someone is working on this.
    - name: lifecycle/frozen
      color: "d3e2f0"
      description: Never goes stale.
    - name: lifecycle/stale
      color: "795548"
      description: Has been quiet for long. A comment clears this.
    - name: lifecycle/rotten
      color: "604460"
      description: Has stayed quiet since it went stale. A comment clears this.

    # Sorting
    - name: help wanted
      color: "006b75"
      description: Ready for anyone to take on.
    - name: good first issue
      color: "7057ff"
      description: Suits someone who is new here.
    - name: kind/bug
      color: "d73a4a"
      description: Something does not work as it should.
    - name: kind/feature
      color: "c7def8"
      description: Something new.
    - name: kind/cleanup
      color: "c7def8"
      description: Tidies up without changing behaviour.
    - name: kind/documentation
      color: "c7def8"
      description: About the documentation.
    - name: kind/deprecation
      color: "e99695"
      description: Announces that something will go away.
    - name: kind/flake
      color: "f7c6c7"
      description: A test that fails now and then.
    - name: priority/critical-urgent
      color: "e11d21"
      description: Comes before all other work.
    - name: priority/important-soon
      color: "eb6420"
      description: Wanted for the next release.
    - name: priority/important-longterm
      color: "eb6420"
      description: Wanted, but it may take several releases.
    - name: priority/backlog
      color: "fbca04"
      description: Good to have; nobody is planning it.
    - name: triage/accepted
      color: "8fc951"
      description: A member agrees that this should be worked on.
    - name: triage/duplicate
      color: "d455d0"
      description: Another issue covers this.
    - name: triage/needs-information
      color: "d455d0"
      description: Waits for more from its author.
    - name: needs-triage
      color: "d4c5f9"
      description: No member has looked at this yet.
    - name: needs-kind
      color: "d4c5f9"
      description: Lacks a kind. Set one with /kind.
    - name: needs-priority
      color: "d4c5f9"
      description: Lacks a priority. Set one with /priority.
