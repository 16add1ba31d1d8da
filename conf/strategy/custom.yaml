# strategy=custom strategy._target_=my_file.MyStrategy +strategy.setting=1
_target_: ???
