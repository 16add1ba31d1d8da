# A rate that falls along a cosine in each task.
_target_: torch.optim.lr_scheduler.CosineAnnealingLR
interval: epoch # step the scheduler after each epoch, or each step
eta_min: 0.0 # the last rate
