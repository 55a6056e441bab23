"""The option encoding, and what is said of the encoding that was used."""

import pandas as pd
import pyreadstat
import pytest

import lvmodels as lv
from lvmodels.cli.application import main
from lvmodels.errors import DataError


@pytest.mark.parametrize(
    ("encoding", "town"),
    [("cp1251", "Москва"), ("latin2", "Łódź"), ("shift_jis", "東京"), ("utf-16-le", "Köln")],
)
def test_text_is_read_in_the_given_encoding(saved, encoding, town):
    frame = lv.read(saved(f"q1;town\n1;{town}\n".encode(encoding)), encoding=encoding)
    assert frame.to_dict("list") == {"q1": [1], "town": [town]}
    assert frame.attrs["encoding"] == encoding


def test_a_byte_order_mark_is_no_part_of_the_first_name(saved):
    assert list(lv.read(saved("a,b\n1,2\n".encode("utf-8-sig")), encoding="utf-8")) == ["a", "b"]


@pytest.mark.parametrize(
    ("encoding", "message"),
    [("utf-8", "not text in utf-8.*encoding="), ("klingon", "takes a name"), ("hex", "a name")],
)
def test_an_encoding_that_does_not_fit_is_named(saved, encoding, message):
    with pytest.raises(DataError, match=message):
        lv.read(saved("a,b\n1,Köln\n".encode("cp1252")), encoding=encoding)


@pytest.mark.parametrize(
    ("suffix", "write"), [("xpt", pyreadstat.write_xport), ("sav", pyreadstat.write_sav)]
)
def test_a_statistical_file_in_another_encoding_is_not_called_damaged(tmp_path, suffix, write):
    path = tmp_path / f"survey.{suffix}"
    write(pd.DataFrame({"TOWN": ["Koln"]}), path)
    path.write_bytes(path.read_bytes().replace(b"Koln", "Köln".encode("latin1")))
    with pytest.raises(DataError, match=r"not text in .*encoding="):
        lv.read(path)
    assert lv.read(path, encoding="latin-1")["TOWN"].tolist() == ["Köln"]


def test_labelled_files_read_in_different_encodings_keep_their_codes_when_joined(tmp_path):
    path, labels = tmp_path / "wave.sav", {"x": {1: "low", 4: "high"}}
    pyreadstat.write_sav(pd.DataFrame({"x": [1, 4]}), path, variable_value_labels=labels)
    waves = [lv.read(path, encoding=encoding) for encoding in (None, "latin1", "cp1251")]
    assert pd.concat(waves).attrs["codes"] == {"x": {"low": 1, "high": 4}}


def test_the_command_line_takes_names_and_says_which_encoding_it_used(tmp_path, capsys):
    data = lv.datasets.bfi()[["A2", "A3", "A4"]].dropna().head(100).assign(town="Омск")
    data.to_csv(tmp_path / "bare.dat", sep=" ", header=False, index=False, encoding="cp1251")
    command = [
        "fit",
        str(tmp_path / "bare.dat"),
        "--model",
        "f =~ a + b + c",
        "--out",
        str(tmp_path),
    ]
    with pytest.raises(SystemExit, match="names is --names"):
        main(command)
    main([*command, "--names", "a,b,c,town", "--encoding", "cp1251", "--id", "town"])
    printed = capsys.readouterr().out
    assert "Read 100 rows and 4 columns" in printed
    assert "the file was read as cp1251" in printed
    assert set(pd.read_csv(tmp_path / "scores.csv")["town"]) == {"Омск"}
