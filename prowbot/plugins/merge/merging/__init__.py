"""The merge queue, which reads the `tide` section of config.yaml."""
