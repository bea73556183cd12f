# Options that Prow has no key for. Under each key come "*", ORG or ORG/REPO; the narrowest wins, option by option.

review:
  "*":
    # Until a repository has an OWNERS file, anyone with write access can approve.
    writers_approve_without_owners: true

    # keep_lgtm_on_same_diff: true
    # withdraw_approval_on_change: true
    # protect_holds: true
    # min_approvers:
    #   - paths: ["^security/"]
    #     count: 2

# Who may see payloads and config on the dashboard, and use its buttons: logins, or teams as ORG/TEAM.
# dashboard:
#   admins: [your-login]
