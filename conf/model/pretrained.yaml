# A frozen encoder, whose features are cached on disk, under a top that the tasks train.
_target_: retain.data.features.top
encoder: null # a Hugging Face name or a folder; null is the default for texts or for images
image_size: null # the side of the square that is encoded; null is the encoder's own
finetune_epochs: 0 # epochs for the whole encoder on the first task, before it is frozen
finetune_lr: 0.0001 # AdamW's peak rate for the fine-tuning
hidden: [256] # [] is a linear head
