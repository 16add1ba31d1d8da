# Not the published split: 8,000 of KMNIST's test images to train on, and 2,000 to test.
defaults:
  - kmnist

test_images_only: true # split the test images, and read no training image
