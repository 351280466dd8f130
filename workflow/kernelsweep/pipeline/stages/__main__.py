import sys

from kernelsweep.pipeline.stages import forks

status = forks.delegate(sys.argv[1:])
if status is None:
    from kernelsweep.pipeline.stages.command import main

    status = main(sys.argv[1:])
sys.exit(status)
