accelerator: auto # a GPU if there is one and the steps are large enough to gain from it
devices: 1
num_nodes: 1
strategy: auto # Lightning's: ddp_spawn, or ddp under Slurm
precision: 32 # bf16 is mixed precision
threads: null # null is one for small steps, else all
