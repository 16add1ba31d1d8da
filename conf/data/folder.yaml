_target_: retain.data.folders.folder
path: ??? # a folder for each class, or train/ and test/ with such folders in each
size: 32 # the side of the square that images become; a pretrained encoder has its own
test_share: 0.2 # without a test/ folder
classes: null # only the first so many
per_class: null # only so many training images of each
