import sys

from kernelsweep.pipeline import job_server

status = job_server.delegate(sys.argv[1:])
if status is None:
    from kernelsweep.pipeline.stages.command import main

    status = main(sys.argv[1:])
sys.exit(status)
