import sys

from kernelsweep.stages import forks

status = forks.delegate(sys.argv[1:])
if status is None:
    from kernelsweep.stages.command import main

    status = main(sys.argv[1:])
sys.exit(status)
