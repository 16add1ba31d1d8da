# Your own method, as in
# `strategy=custom strategy._target_=my_file.MyStrategy +strategy.setting=1`.
_target_: ??? # your subclass of retain.Strategy, as module.name
