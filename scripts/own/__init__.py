"""Models as users bring them: trained in plain PyTorch on half of the classes."""
