# The first paper's wᵀx.
defaults:
  - linear

bias: false
