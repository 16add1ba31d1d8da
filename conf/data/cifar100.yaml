# Colour images of 100 classes.
_target_: retain.data.cifar.cifar
name: cifar100
classes: null
per_class: null
