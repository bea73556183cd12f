"""Signing in, and deciding which repositories a viewer may see."""
