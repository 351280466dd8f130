import sys

from kernelsweep.core.imports import lasting
from kernelsweep.pipeline import job_server

status = job_server.delegate(sys.argv[1:])
if status is None:
    with lasting():
        from kernelsweep.pipeline.stages.command import main

    status = main(sys.argv[1:])
sys.exit(status)
