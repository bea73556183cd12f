"""The simulated GitHub's data and HTTP server, with one module of rules and routes for each kind of resource."""
