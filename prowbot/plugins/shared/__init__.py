"""Code that several groups of plugins use. No plugin is declared here."""
