# The CPU, or a GPU where that is faster.
accelerator: auto # cpu or gpu; auto takes a GPU if the steps are large enough to gain from it
devices: 1 # GPUs or CPU processes on each machine
num_nodes: 1 # machines
strategy: auto # Lightning's; auto is ddp_spawn for several devices, and a cluster needs ddp
precision: 32 # bf16 is mixed precision
threads: null # CPU threads; null is one for small steps, else all
