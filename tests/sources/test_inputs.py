import re

import numpy as np
import pytest

from benchfw import UsageError
from benchfw._core.specs import Layout
from benchfw._sources.inputs import Input, pattern

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def resolved(text, **values):
    return pattern("x", text).resolve(values, {})


def test_qualifiers_go_in_any_order():
    want = Input((2, 3, 4), "float16", "rand", (-1, 0.5), Layout.CHANNELS_LAST)
    assert resolved("2,3,4:half:rand(-1,0.5):channels_last") == want
    assert resolved("(2, 3, 4):channels-last:rand(-1, .5):fp16") == want


def test_a_dtype_and_a_distribution_imply_each_other():
    assert resolved("4:int32").distribution == "randint"
    assert resolved("4:bool").distribution == "mask"
    assert resolved("4:randint(7)") == Input((4,), "int64", "randint", (0, 7))


def test_every_part_can_be_a_parameter():
    found = resolved("N,2:L:randint(0,N)", N=5, L="transposed")
    assert found == Input((5, 2), "int64", "randint", (0, 5), Layout.TRANSPOSED)
    assert resolved("S", S="8x32").source == resolved("S", S=(8, 32)).source == (8, 32)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("8:flaot32", "did you mean 'float32'"),
        ("8:float16:float32", "two dtypes"),
        ("8,8:channels_last", "at least 3 dimensions"),
        ("8:rand(2,1)", "LOW < HIGH"),
        ("8:int8:randint(0,300)", "int8 cannot hold"),
        ("8:int32:randn", "draws fractions"),
        ("weights.pt", "neither a shape nor an .npy"),
        ("missing.npy", "No such file"),
        ("", "needs a shape"),
        ("8,N", "N=2.5"),
    ],
)
def test_bad_inputs_name_their_cause(text, cause):
    with pytest.raises(UsageError, match=re.escape(cause)):
        resolved(text, N=2.5)


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8", ">i2"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_load_in_any_byte_and_memory_order(tmp_path, dtype, order):
    array = np.array(VALUES, dtype, order=order)
    np.save(tmp_path / "a b.npy", array)
    np.savez_compressed(tmp_path / "many.npz", other=VALUES * 2, key=array)
    np.savez(tmp_path / "one.npz", array)
    np.savez(tmp_path / "named.npz", other=VALUES * 2, x=array)
    for name in ("a b.npy", "many.npz:key", "one.npz", "named.npz", "many.npz:key:transposed"):
        found = resolved(f"{tmp_path}/{name}").source.array()
        np.testing.assert_array_equal(found, VALUES)
        assert found.dtype == np.dtype(dtype[1:])


def test_bad_array_files_name_their_cause(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    np.savez(tmp_path / "objects.npz", np.array([{}]))
    np.save(tmp_path / "words.npy", np.array(["a"]))
    np.save(tmp_path / "none.npy", np.zeros((0, 3)))
    np.savez(tmp_path / "two.npz", weight=VALUES, bias=VALUES)
    (tmp_path / "text.npy").write_text("1,2,3")
    (tmp_path / "folder.npy").mkdir()
    for name, cause in {
        "objects.npy": "pickled Python objects",
        "objects.npz": "pickled Python objects",
        "words.npy": "plain numbers",
        "none.npy": "empty",
        "two.npz": "holds weight, bias; pick one",
        "two.npz:wieght": "did you mean 'weight'",
        "text.npy": "not an array that numpy.save wrote",
        "folder.npy": "directory",
    }.items():
        with pytest.raises(UsageError, match=cause):
            resolved(f"{tmp_path}/{name}")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_file_cut_anywhere_is_refused(tmp_path, save):
    path = tmp_path / ("x.npy" if save is np.save else "x.npz")
    save(path, VALUES)
    whole = path.read_bytes()
    for length in range(6, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(UsageError, match="truncated"):
            resolved(str(path))
