"""The formats that config and OWNERS files share: YAML, regular expressions, durations and Go templates."""
