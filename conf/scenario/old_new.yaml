_target_: retain.data.scenarios.task_sequence
by: auto # the data's own parts if it has any, else classes; or permutation, rotation
tasks: 2 # parts bring their own number
first: null # classes in the first task
increment: null # classes in each later task, in place of `tasks`; the last takes what is left
class_order: null # every class, by number or name, or the seed of a random order
kind: null # class, domain, task; null is class when cut by classes, else the labels as they are
shuffle_classes: false # group the classes at random, except for seed 0
equal_tasks: false # weigh tasks alike, not by their rows
batch_size: 64 # null is the full batch
steps: 1000 # for each task
epochs: null # counts in place of steps
anneal: false # lower the learning rate to zero over each task
