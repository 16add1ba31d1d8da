"""Where network sampling gets its inputs, X3."""
