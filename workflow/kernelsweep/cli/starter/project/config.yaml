# Override a key for one run with: kernelsweep run --config suite=smoke

suite: default # smoke, default or full
devices: [auto] # the first GPU, or else the CPU

# operations: [scale]        # without this line, all of kernels/
# budget: 100                # configurations a sweep; without this line, by the suite
# scripts: [tune.py]         # Kernel Tuner scripts, unchanged
# imports: [old/cache.json]  # Kernel Tuner caches and T4 results
# overrides:
#   scale:
#     sizes: {large: {n: 2**26}}
#     tune: {BLOCK: [128, 256]}
