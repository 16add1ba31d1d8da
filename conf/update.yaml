# The settings of `retain update` and `retain.update`.
defaults:
  - own_data
  - strategy: sampling
