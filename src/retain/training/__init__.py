"""The loop over tasks and chunks, with its schedules, devices, settings and scores."""
