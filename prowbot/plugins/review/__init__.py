"""What the review plugins share: the ledger, their options, and the OWNERS files of the base branch."""
