# Your own network, as in
# `model=custom model._target_=my_file.MyNet +model.width=64`.
# It is given input_shape and outputs if it has arguments of those names.
_target_: ??? # your class or function, as module.name
