_target_: torch.optim.lr_scheduler.CosineAnnealingLR
interval: epoch # or step
eta_min: 0.0
