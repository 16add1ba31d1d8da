_target_: retain.data.cifar.cifar
name: cifar10
classes: null # only the first so many
per_class: null # only so many training images of each
