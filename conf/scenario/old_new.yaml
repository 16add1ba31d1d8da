# The data's own parts, or two halves of its classes.
_target_: retain.data.scenarios.task_sequence
by: auto # what makes the tasks: classes, parts, permutation or rotation; auto takes parts if any
tasks: 2 # how many; data that comes in parts has one for each
first: null # classes in the first task
increment: null # classes in each later task, in place of `tasks`; the last takes what is left
class_order: null # every class, by number or name, or the seed of a random order
kind: null # class, domain or task incremental; null is class for groups of classes
shuffle_classes: false # group the classes at random, except for seed 0
equal_tasks: false # weigh tasks alike, not by their rows
batch_size: 64 # new rows a step; null is the full batch
steps: 1000 # optimiser steps for each task
epochs: null # passes over each task's rows; if set, it replaces steps
anneal: false # lower the learning rate to zero along a cosine over each task
