# The split protocol of van de Ven, Tuytelaars and Tolias (2022).
defaults:
  - old_new

tasks: 5
shuffle_classes: true
equal_tasks: true
batch_size: 128
steps: 2000
