"""The ledger, the OWNERS look-up and the options that review plugins share. No plugin is declared here."""
