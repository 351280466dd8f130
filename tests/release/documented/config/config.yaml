# Every documented key.
suite: default
operations: [scale, mse, rounding, staged]
devices: [cpu]
seed: 7
timeout: 120
budget: 4
budget_seconds: 600
strategy: random_sample
strategy_options: {}
objective: [time]
replay_strategies: [random_sample]
replay_seeds: 2
kernels: kernels
scripts: [tune_twice.py]
imports: [old/*.json]
compare_to: earlier
cores: 1
c_compiler: gcc
fortran_compiler: gfortran
cluster:
  cpu: {mem_mb: 1000}
overrides:
  scale:
    sizes: {small: {n: 1e3}}
    inputs: data/{size}.npz
    tune: {openmp: space.json}
    strategy: coordinates.py:Coordinates
    strategy_options: {}
    budget: 2
    budget_seconds: 600
  mse:
    sizes: {small: 2**10}
    tune: {BLOCK: [128]}
  rounding:
    objective: [wide_chunks, time]
