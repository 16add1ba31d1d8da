# Your own images.
_target_: retain.data.folders.folder
path: ??? # for images, a folder for each class, or train/ and test/ with such folders in each
size: 32 # the side of the square that images become; a pretrained encoder has its own
test_share: 0.2 # the share of rows to test on, where none are set apart
classes: null # use only the first so many classes
per_class: null # use only so many training images of each class
