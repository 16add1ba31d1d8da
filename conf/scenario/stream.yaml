# An initial set, then the other rows one at a time.
_target_: retain.data.scenarios.stream
initial_rows: null # rows learned before the stream; null is the first part, or a sixth
initial_epochs: 100 # passes over the initial rows
initial_batch_size: 32 # rows a step for the initial rows
initial_lr: null # the rate for the initial rows; null is optimizer.lr
batch_size: 1
length: null # rows in the stream; null is one pass, and more than there are loops
order: given # of the stream: given, shuffled or class
kind: null
average: null # 0.999 serves a moving average of the weights over about the last 1,000 steps
