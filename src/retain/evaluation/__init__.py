"""Scores, and the measures of forgetting made from them."""
