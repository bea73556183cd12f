"""Plugins for reviews, approvals and holds, and the ledger that records them."""
