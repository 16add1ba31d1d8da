# Your own torch Datasets, as in
# `data=custom data._target_=my_file.my_data +data.root=photos`.
# It returns a (train, test) pair of torch Datasets, and is given seed if it has such an argument.
_target_: ??? # your function, as module.name
