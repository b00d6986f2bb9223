import numpy as np
import onnx
import pytest
from PIL import Image

from course.cli.main import main
from course.data import CIFAR_CLASSES, bundled
from tests.inference.graphs import Graph, cifar, oracle

SMALL = str(bundled("small.onnx"))


@pytest.fixture
def classify(cpu, capsys):
    def run(*arguments):
        status = main(["classify", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def batch(tmp_path):
    """A folder with the first 40 test images."""
    (path := tmp_path / "test_batch.bin").write_bytes(
        bundled("cifar10_test_1000.bin").read_bytes()[: 40 * 3073]
    )
    return path


def test_ten_rows_and_the_accuracy_on_the_bundled_images(classify):
    status, out, err = classify("small.onnx")
    _, heading, *rows, accuracy = out.splitlines()
    assert (status, err, accuracy) == (0, "", "accuracy: 862 of 1000 correct (86.20%)")
    assert heading.endswith("logits")
    images, labels = cifar(10)
    (logits,) = oracle(SMALL, {"0": images})
    for row, label, expected in zip(rows, labels, logits, strict=True):
        assert row.split()[:2] == [CIFAR_CLASSES[label], CIFAR_CLASSES[expected.argmax()]]
        np.testing.assert_allclose(np.float32(row.split()[3:]), expected, atol=1e-3)


def test_resnet_is_the_default_model(classify, batch):
    images, labels = cifar(40)
    correct = np.sum(oracle(bundled("resnet20.onnx"), {"0": images})[0].argmax(axis=1) == labels)
    for source in batch, batch.parent:
        _, out, _ = classify(source)
        assert out.startswith("resnet20.onnx on cpu")
        assert f"accuracy: {correct} of 40" in out


def test_wrong_preprocessing_gets_a_hint(classify, batch):
    status, _, err = classify(SMALL, batch, "--std", "1000")
    assert status == 0
    assert "near chance" in err


def test_every_way_to_write_the_mean_and_std(classify, batch):
    spaced = classify(SMALL, batch, "--mean", "0.1", "0.2", "0.1", "--std", "0.5")
    assert spaced == classify(SMALL, batch, "--mean", "0.1,", "0.2,0.1", "--std", "1/2")
    assert spaced == classify("--std", "127.5/255", SMALL, "--mean", "(0.1, 0.2, 0.1)", batch)
    assert spaced == classify(batch, "--std", "0.5", "--mean", "[0.1,", "0.2,", "0.1]", SMALL)
    assert spaced != classify(SMALL, batch)


def test_a_mean_for_bytes_gets_a_hint(classify, batch):
    assert "--mean is above 1" in classify(SMALL, batch, "--mean", "125.3", "--std", "63")[2]


def test_an_option_may_stand_between_the_model_and_the_images(classify, batch):
    assert classify(SMALL, "--show", "1", batch) == classify(SMALL, batch, "--show", "1")


def test_the_message_fits_the_kind_of_file(classify, batch):
    (folder := batch.parent / "export").mkdir()
    (folder / "model.onnx").touch()
    assert "must be an ONNX file" in classify(folder, batch)[2]
    (photo := batch.with_name("cat.HEIC")).write_bytes(b"\0\0\0\x18ftypheic")
    assert "none of the formats JPEG" in classify(photo)[2]


def test_probabilities_get_no_second_softmax(classify, batch, tmp_path):
    g = Graph()
    pooled = g.Flatten(g.GlobalAveragePool(g.input("x", 1, 3, 32, 32)))
    onnx.save(g.model(g.Softmax(g.MatMul(pooled, 9 * g.random(3, 10)))), tmp_path / "soft.onnx")
    _, heading, row, *_ = classify(tmp_path / "soft.onnx", batch)[1].splitlines()
    assert heading.endswith("probabilities")
    confidence, *shares = row.replace("%", "").split()[2:]
    assert float(confidence) / 100 == pytest.approx(max(map(float, shares)), abs=1e-3)


def test_photos(classify, tmp_path):
    pixels = np.uint8(255 * cifar(2)[0].transpose(0, 2, 3, 1))
    for name, image in zip(["a.png", "b.JPG"], pixels, strict=True):
        Image.fromarray(image).resize((200, 200)).save(tmp_path / name)
    for sources in [tmp_path], [tmp_path / "a.png", tmp_path / "b.JPG"]:
        rows = classify(SMALL, *sources)[1].splitlines()[2:]
        assert [row.split()[:2] for row in rows] == [["a.png", "cat"], ["b.JPG", "ship"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.onnx"], "absent.onnx does not exist"),
        ([SMALL, "absent.bin"], "absent.bin does not exist"),
        ([SMALL, SMALL], "not a CIFAR-10 batch"),
        ([SMALL, "--mean", "1", "2"], "mean is [1.0, 2.0]"),
        ([SMALL, "--mean", "1e999"], "mean is [inf]"),
    ],
)
def test_bad_input_is_one_line(classify, arguments, message):
    status, out, err = classify(*arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
