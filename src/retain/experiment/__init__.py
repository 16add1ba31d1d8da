"""The researcher's command: from Hydra's settings to a folder of results."""
