"""The review plugins. Each module or package here is one plugin, except `shared`, which holds their common code."""
