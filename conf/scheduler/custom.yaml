# Any torch scheduler, as in
# `scheduler=custom scheduler._target_=torch.optim.lr_scheduler.StepLR +scheduler.step_size=30`.
# T_max and total_steps, if it has such arguments, default to a task's number of intervals.
_target_: ??? # any torch.optim.lr_scheduler class
interval: epoch
