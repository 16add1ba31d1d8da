"""Where network sampling gets its replay inputs."""
