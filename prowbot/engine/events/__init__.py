"""The path of a webhook: receive it, evaluate it through the plugins, and record the result."""
