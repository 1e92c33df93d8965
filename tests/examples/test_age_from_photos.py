import importlib.util
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import ExifTags, Image
from sklearn.gaussian_process.kernels import Matern

example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/age_from_photos.py")))
requires_opencv = pytest.mark.skipif(not importlib.util.find_spec("cv2"), reason="needs the faces extra")

# In Matplotlib's public-domain portrait of Grace Hopper, to a few pixels.
EYE_COORDINATES = np.array([(223, 191), (304, 188)])


@pytest.fixture
def portrait():
    return Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)).convert("L")


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command in an empty directory, and returns (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    return lambda line: (example.main(line.split()), *capsys.readouterr())


def add_texture(photo, seed):
    """Add low-frequency noise, which simulates wrinkles."""
    noise = Image.fromarray(np.random.default_rng(seed).normal(0, 14, (75, 64)).astype(np.float32))
    return Image.fromarray(np.clip(np.add(photo, noise.resize(photo.size)), 0, 255).astype(np.uint8))


@requires_opencv
def test_a_trained_model_predicts_the_ages_of_its_photos(run_command, portrait):
    portrait.save("young.jpg")
    add_texture(portrait, 0).save("old.png")
    Path("ages.csv").write_text("photo,age\nyoung.jpg,20\nold.png,70\nmissing.jpg,40\n")
    status, _, stderr = run_command("train . ages.csv model")
    assert (status, Path("model").exists()) == (1, False)
    assert "missing.jpg: cannot be read" in stderr
    assert "1 of 3" in stderr
    assert run_command("train . ages.csv model --skip-unusable")[0] == 0
    portrait.crop((20, 30, 500, 500)).save("a.png")
    add_texture(portrait, 0).save("b.jpg", quality=95)
    assert run_command("predict model a.png b.jpg") == (0, "a.png: 20\nb.jpg: 70\n", "")
    assert run_command("predict model missing.jpg b.jpg")[:2] == (1, "b.jpg: 70\n")


@requires_opencv
@pytest.mark.parametrize("scale", [0.5, 1, 4])
def test_eyes_are_detected_at_any_scale(portrait, scale):
    photo = np.array(portrait.resize((int(portrait.width * scale), int(portrait.height * scale))))
    landmarks = example.detect_landmarks(photo)
    np.testing.assert_allclose(
        np.divide([landmarks["left_eye"], landmarks["right_eye"]], scale), EYE_COORDINATES, atol=7
    )


@requires_opencv
def test_read_photo_supports_exif_rotation_and_color_modes(tmp_path, portrait):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    portrait.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "rotated.jpg", exif=exif, quality=95)
    portrait.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=95)
    portrait.convert("RGBA").save(tmp_path / "Žofie.png")
    Image.fromarray(np.array(portrait, np.uint16) * 257).save(tmp_path / "16-bit.png")
    for path in tmp_path.iterdir():
        assert np.abs(example.read_photo(path) - np.array(portrait, float)).mean() < 3, path


@requires_opencv
def test_each_unusable_photo_is_reported_with_its_cause(run_command, portrait):
    portrait.save("complete.jpg")
    Path("truncated.jpg").write_bytes(Path("complete.jpg").read_bytes()[:9000])
    Path("empty.jpg").touch()
    Image.new("L", (300, 200), 90).save("blank.png")
    Image.new("L", (1, 3000)).save("line.png")
    Image.fromarray(np.hstack([portrait, portrait])).save("two-faces.png")
    causes = {
        "truncated.jpg": "cannot be read: it is damaged",
        "empty.jpg": "cannot be read: it is damaged",
        "blank.png": "no face found",
        "line.png": "no face found",
        "two-faces.png": "shows 2 faces",
    }
    Path("ages.csv").write_text("photo,age\n" + "".join(f"{name},{len(name)}\n" for name in causes))
    status, _, stderr = run_command("train . ages.csv model --skip-unusable")
    assert status == 1
    assert "None of the photographs" in stderr
    for name, cause in causes.items():
        assert f"{name}: {cause}" in stderr


def test_missing_opencv_reports_the_install_command(run_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    Path("ages.csv").write_text("photo,age\na.jpg,20\nb.jpg,30\n")
    status, _, stderr = run_command("train . ages.csv model")
    assert status == 1
    assert 'pip install ".[faces]"' in stderr


def test_read_ages_supports_a_spreadsheet_export(tmp_path):
    (table := tmp_path / "ages.csv").write_text("Age;Photo\r\n0,5; a.jpg\r\n31;007\r\n;\r\n", "utf-8-sig")
    assert example.read_ages(table) == {"a.jpg": 0, "007": 31}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("file,age\na.jpg,20", "no column 'photo'"),
        ("photo,age\na.jpg,20\n,30", "row 3 names no photo"),
        ("photo,age\na.jpg,\nb.jpg,20", "skipped row 2, which has no age"),
        ("photo,age\na.jpg,20\nb.jpg,20", "two different ages"),
        ("photo,age\na.jpg,1984", "row 2 has the age 1984"),
        ("photo,age\na.jpg,20\nb.jpg,old", "'old'"),
        ("photo,age\na.jpg,20\na.jpg,30", "row 3 gives 'a.jpg' a second"),
    ],
)
def test_an_invalid_table_is_reported(run_command, table, message):
    Path("ages.csv").write_text(table)
    status, _, stderr = run_command("train . ages.csv model")
    assert status == 1
    assert message in stderr


@pytest.mark.parametrize("output", ["ages.csv", "a.jpg"])
def test_the_model_never_overwrites_an_input(run_command, output):
    Path("ages.csv").write_text("photo,age\na.jpg,20\nb.jpg,30\n")
    Path("a.jpg").touch()
    assert "would overwrite an input" in run_command(f"train . ages.csv {output}")[2]


def test_the_smooth_basis_has_the_distances_of_a_matern_process():
    basis = example.build_smooth_basis(30, length_scale=5, component_count=29)
    expected = 1 - Matern(5 * np.sqrt(3), nu=1.5)(np.arange(30)[:, None])
    distances = np.square(basis[:, None] - basis).sum(axis=-1)
    np.testing.assert_allclose(distances / distances.max(), expected / expected.max(), atol=1e-9)
    assert np.square(basis).sum(axis=1).mean() == pytest.approx(1)
