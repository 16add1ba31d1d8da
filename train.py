"""Run an experiment: `python train.py strategy=sampling`. See `--help`."""

from retain.experiment.app import main

if __name__ == "__main__":
    main()
