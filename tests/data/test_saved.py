import io
import json
import pickle
import struct
import zipfile

import numpy as np
import pytest

from course.data.saved import read_model, write_model

SETTINGS = {"rate": 0.1, "steps": np.int64(3), "words": ["é", "a\0", "\udc80"]}
ARRAYS = {
    "weights": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "classes": np.array(["Adélie", "企鵝"]),
    "big_endian": np.arange(3, dtype=">i4"),
    "empty": np.zeros((0, 4)),
}
HEADER = {"format": "kernel-course-model", "version": 1, "model": "Toy", "settings": {}}


@pytest.fixture
def path(tmp_path):
    write_model(tmp_path / "toy", "Toy", SETTINGS, ARRAYS)
    return tmp_path / "toy"


def assert_whole(saved):
    assert saved.settings == SETTINGS
    assert saved.arrays.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        assert np.array_equal(saved.arrays[name], array)


def forge(path, header=HEADER, member=None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        if member:
            header = {**header, "arrays": ["weights"]}
        archive.writestr("header.json", header if isinstance(header, str) else json.dumps(header))
        if member:
            archive.writestr("weights.npy", member)


def npy(descr, shape, data=b""):
    file = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + data


def test_a_model_comes_back_whole_and_ready_for_kernels(path):
    saved = read_model(path, "Toy")
    assert_whole(saved)
    for array in saved.arrays.values():
        assert array.flags.writeable and array.flags.c_contiguous and array.dtype.isnative


def test_numpy_opens_it(path):
    with np.load(path) as file:
        assert json.loads(file["header.json"]) == {
            **HEADER,
            "settings": SETTINGS,
            "arrays": list(ARRAYS),
        }
        assert np.array_equal(file["weights"], ARRAYS["weights"])


def test_a_failed_save_keeps_the_earlier_model(path):
    with pytest.raises(TypeError, match="objects holds object"):
        write_model(path, "Toy", {}, {"fine": np.ones(3), "objects": np.array([{}])})
    assert_whole(read_model(path, "Toy"))


def test_entries_are_checked_as_they_are_fetched(path):
    saved = read_model(path, "Toy")
    assert saved.setting("steps", float) == 3.0
    assert saved.array("weights", (None, 2), np.float32).shape == (3, 2)
    for fetch, cause in [
        (lambda: saved.setting("rate", int), "'rate' is missing or is not"),
        (lambda: saved.array("bias", (1,)), "'bias' is missing"),
        (lambda: saved.array("weights", (None,)), "has shape"),
        (lambda: saved.array("weights", (2, None)), "has shape"),
        (lambda: saved.array("weights", (3, 2), np.int32), "holds float32"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fetch()


FORGERIES = {
    "newer": ({"header": {**HEADER, "version": 2}}, "version 2 .* upgrade"),
    "another model": ({"header": {**HEADER, "model": "MLP"}}, "holds a saved MLP"),
    "another format": ({"header": [1]}, "another format"),
    "no settings": ({"header": {**HEADER, "settings": None}}, "no settings"),
    "endless nesting": ({"header": "[" * 200_000}, "damaged"),
    "lost array": ({"header": {**HEADER, "arrays": ["weights"]}}, "not those that"),
    "compressed": ({"compression": zipfile.ZIP_DEFLATED}, "compressed"),
    "huge shape": ({"member": npy("<f4", (10**12, 100))}, "claims shape"),
    "negative shape": ({"member": npy("<f4", (-1, -1), bytes(4))}, "damaged"),
    "many empty strings": ({"member": npy("<U0", (10**15,))}, "damaged"),
    "not Unicode": ({"member": npy("<U1", (1,), b"\xff" * 4)}, "damaged"),
    "pickled array": ({"member": npy("|O", (1,), pickle.dumps([1]))}, "not numbers or text"),
}


@pytest.mark.parametrize(("parts", "cause"), FORGERIES.values(), ids=FORGERIES)
def test_a_forged_file_is_refused(path, parts, cause):
    forge(path, **parts)
    with pytest.raises(ValueError, match=cause):
        read_model(path, "Toy")


def test_a_member_that_claims_gigabytes_is_refused(path):
    content = bytearray(path.read_bytes())
    sizes = content.index(b"PK\x01\x02") + 20  # in the first entry of the zip's directory
    struct.pack_into("<II", content, sizes, 2**31, 2**31)
    path.write_bytes(content)
    with pytest.raises(ValueError, match="claim more bytes"):
        read_model(path, "Toy")


def test_every_cut_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short"):
            read_model(path, "Toy")


def test_a_changed_byte_is_refused_or_harmless(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x81]) + whole[place + 1 :])
        try:
            saved = read_model(path, "Toy")
        except ValueError as error:
            assert str(path) in str(error)
        else:
            assert_whole(saved)
