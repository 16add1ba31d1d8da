_target_: retain.data.bundled.gaussians
old_rows: 2000
new_rows: 2000
test_rows: 5000
regression: false
