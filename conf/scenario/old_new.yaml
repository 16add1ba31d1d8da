_target_: retain.data.scenarios.task_sequence
by: auto # the data's own parts if it has any, else classes; or permutation, rotation
tasks: 2 # parts bring their own number
kind: null # class, domain, task; null is class when cut by classes, else domain
shuffle_classes: false # group the classes at random, except for seed 0
equal_tasks: false # weigh tasks alike, not by their rows
batch_size: 64 # null is the full batch
steps: 1000 # for each task
epochs: null # counts in place of steps
anneal: false # lower the learning rate to zero over each task
