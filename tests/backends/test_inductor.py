"""What `torch.compile` keeps of a call on a busy device."""

import pytest

from kernelsweep.backends.inductor import choices_forgotten


def test_new_choices_are_forgotten_but_not_code_or_earlier_choices(monkeypatch, tmp_path):
    pytest.importorskip("torch")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    (folder := tmp_path / "ab").mkdir()
    (folder / "earlier.best_config").touch()
    with pytest.raises(ZeroDivisionError), choices_forgotten():
        for name in ("new.best_config", "kernel.py"):
            (folder / name).touch()
        raise ZeroDivisionError
    assert {each.name for each in folder.iterdir()} == {"earlier.best_config", "kernel.py"}
