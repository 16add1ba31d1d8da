# torchvision's ResNet-18, untrained.
_target_: retain.models.resnet.resnet18
stem: auto # cifar (3×3, no pooling) for sides of up to 64 pixels, else imagenet
