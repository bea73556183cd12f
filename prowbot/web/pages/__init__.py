"""The pages that belong to no feature. Each is a module and a template."""
