_target_: torch.optim.lr_scheduler.MultiStepLR
interval: epoch # or step
milestones: ??? # such as [60,120]
gamma: 0.1
