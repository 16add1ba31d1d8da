"""Run an experiment: `python train.py strategy=sampling`. See `--help`."""

from retain.core.startup import prepare_process
from retain.experiment.app import main

prepare_process()  # out here, since the ranks of a distributed run import this file

if __name__ == "__main__":
    main()
