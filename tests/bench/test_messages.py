"""Messages arrive as they were sent, however large their arrays."""

from multiprocessing import Pipe

import ml_dtypes
import numpy as np

from kernelsweep.bench.messages import LARGE_BYTES, receive, send


def test_large_arrays_need_no_room_in_the_socket():
    """One thread sends and then receives, so what did not fit would block for ever."""
    rng, (ours, theirs) = np.random.default_rng(0), Pipe()
    sent = {
        "odd": rng.integers(0, 256, LARGE_BYTES + 3, np.uint8),
        "by columns": rng.random((1024, 513)).T,
        "narrow": np.arange(9).astype(ml_dtypes.bfloat16),
        "empty": np.empty((0, 3)),
    }
    for message in (sent, "next"):
        send(ours, message)
    got = receive(theirs)
    assert receive(theirs) == "next"
    for name, array in sent.items():
        np.testing.assert_array_equal(got[name], array, strict=True)
        assert got[name].flags.aligned and got[name].flags.writeable
        assert not np.shares_memory(got[name], array)
