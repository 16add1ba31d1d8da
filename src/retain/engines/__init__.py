"""Engines turn loss terms into updated weights, and know no strategy."""
