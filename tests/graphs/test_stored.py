"""A written graph is reused only where it is the one that would be written again."""

import subprocess
import sys
from functools import partial

import pytest

from lvmodels.families.graded import Graded
from lvmodels.graphs import stored, structure

BUILD = partial(structure.implied_moments, 1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "code_folder", lambda: tmp_path)
    return tmp_path


def written(text, build=BUILD):
    return stored.remembered(lambda: text, build)


def test_a_graph_is_written_once_for_each_edition_of_the_package(monkeypatch):
    assert (written("first"), written("second")) == ("first", "first")
    monkeypatch.setattr(stored, "_EDITION", b"next")
    assert (written("third"), written("fourth")) == ("third", "third")


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b[:-1] + b"\xff", lambda b: b""])
def test_a_damaged_graph_is_written_again(damage, folder):
    written("first")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert (written("second"), written("third")) == ("second", "second")


def test_families_that_differ_in_a_setting_are_kept_apart():
    for link in ("probit", "logit"):
        assert written(link, Graded(link).logp) == link


def test_a_family_from_outside_the_package_is_never_remembered(folder):
    class Changed(Graded):
        pass

    assert [written(text, Changed("logit").logp) for text in "ab"] == ["a", "b"]
    assert not list(folder.iterdir())


def test_a_folder_that_cannot_be_written_to_stops_nothing(folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setattr(stored, "code_folder", lambda: folder / "file")
    assert written("first") == "first"
    module = stored.module_of("x = 1", {}, on_disk=True)
    assert module.x == 1 and not hasattr(module, "__file__")


def test_a_second_run_does_not_import_pytensor():
    script = """
import sys, lvmodels as lv
lv.Model("f =~ A2 + A3 + A4", ordered=True).fit(lv.datasets.bfi()).scores()
print("pytensor" in sys.modules)
"""
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["False"], done.stderr
