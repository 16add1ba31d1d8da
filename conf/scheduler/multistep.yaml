# A rate that falls in steps.
_target_: torch.optim.lr_scheduler.MultiStepLR
interval: epoch
milestones: ??? # the intervals at which the rate falls, such as [60,120]
gamma: 0.1 # the rate's factor at each milestone
