"""No plugins: the ledger, the OWNERS look-up and the options that the review plugins, and others, share."""
