"""Teach a trained neural network new data without forgetting the old."""
