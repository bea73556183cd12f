"""The HTTP server: `/hook`, probes and metrics, sign-in, set-up and the general pages."""
