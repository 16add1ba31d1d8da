# Colour images of 10 classes.
_target_: retain.data.cifar.cifar
name: cifar10
classes: null
per_class: null
