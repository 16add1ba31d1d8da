# Any transform, as in
# `augment=custom augment.transform._target_=torchvision.transforms.v2.RandomErasing`.
# The target makes a function of one input, which for images runs from 0 to 1.
_target_: retain.data.augmentation.EachRow
transform:
  _target_: ??? # a class or function that makes the transform
