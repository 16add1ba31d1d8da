# Replay of every old row: the upper reference.
_target_: retain.strategies.replay.Joint
share: null # the weight of the old data; null is its share of all rows
restart: false # train a fresh network on each task and all before it
