# README.md in this folder explains every key. Override one with: --config suite=smoke

suite: default # smoke, default or full
devices: [auto] # the first GPU, or else the CPU
seed: 0
strategy: auto
timeout: 30 # seconds a trial

# operations: [l1_loss, vector_add]  # without this line, all of them
# budget: 100                        # configurations a sweep; without this line, by the suite
