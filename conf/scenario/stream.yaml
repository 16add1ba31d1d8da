_target_: retain.data.scenarios.stream
initial_rows: null # null is the data's first part, or a sixth of its rows
initial_epochs: 100
initial_batch_size: 32
initial_lr: null # null is optimizer.lr
batch_size: 1
length: null # null is one pass over the other rows
order: given # shuffled, class
kind: null
average: null # 0.999 serves a moving average of the weights over about the last 1,000 steps
