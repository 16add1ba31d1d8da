"""One file a method. `base.Strategy` describes the hooks."""
