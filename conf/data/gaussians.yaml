# The first paper's two-dimensional example.
_target_: retain.data.bundled.gaussians
old_rows: 2000 # how many to draw
new_rows: 2000 # how many to draw
test_rows: 5000 # how many to draw
regression: false # targets of ±1 in place of classes
