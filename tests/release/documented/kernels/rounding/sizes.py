SIZES = {"1k": dict(n=1024)}
