_target_: retain.data.augmentation.CropFlip
padding: 4
flip: true
