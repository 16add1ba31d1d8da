# A linear head on a frozen ViT-B/16 that was trained on ImageNet-21k.
defaults:
  - pretrained

encoder: timm/vit_base_patch16_224.augreg_in21k
hidden: []
