"""The notations that config and OWNERS files share: YAML, regular expressions, and faults with their place."""
