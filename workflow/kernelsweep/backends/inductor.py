"""What `torch.compile` keeps on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path


@contextmanager
def choices_forgotten() -> Iterator[None]:
    """Keep the code that is compiled in here, but not which of its variants was timed fastest: on
    a busy device that says little. Switching `autotune_local_cache` off would not do, because the
    setting stays in the cached code, and each later process would then choose anew."""
    cache = Path(import_module("torch._inductor.runtime.cache_dir_utils").cache_dir())
    earlier = set(cache.glob("*/*.best_config"))
    try:
        yield
    finally:
        for choice in set(cache.glob("*/*.best_config")) - earlier:
            choice.unlink(missing_ok=True)
