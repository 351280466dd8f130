def in_c_and_cuda(op, name, source, function, **options):
    """Declare `name` for the GPU and `name_c` for the CPU."""
    for declare, suffix in ((op.cuda, ""), (op.c, "_c")):

        def copy(plan, **values):
            function(plan, **values)

        copy.__name__ = name + suffix
        declare(source, **options)(copy)
