"""The parts of `sampler=inferred`: where the old inputs were, and what to ask there."""
