# A random crop and a horizontal flip.
_target_: retain.data.augmentation.CropFlip
padding: 4 # pixels added on each side before the random crop
flip: true # mirror half of the images
