"""The built-in CSV scripts, with no packages to import."""

import subprocess
import sys

import pytest
from PIL import Image

from core.skills.sources import BUILT_IN

HEADER = "\ufeffDay;Région;Total\r\n"
SALES = HEADER + '2030-01-05;Nord;"1.000,5"\r\n2030-01-06;東京;3.001,5\r\n\r\n2030-03-01;Nord;n/a\r\n'
BLUE = (0x2F, 0x6F, 0xDE)


def run(folder, script, content, *arguments):
    (folder / "data.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    command = [sys.executable, "-SB", BUILT_IN / "csv/scripts" / script, "data.csv", *arguments]
    done = subprocess.run(command, cwd=folder, env={"PYTHONUTF8": "1"}, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_a_spreadsheets_export_is_profiled(tmp_path):
    assert run(tmp_path, "summarise.py", SALES, "--decimal-comma").splitlines() == [
        "3 rows, 3 columns",
        "0 repeated rows, 0 with too few or too many cells",
        "Day: dates from 2030-01-05 to 2030-03-01",
        "Région: text; 2 distinct; most often 'Nord' (2), '東京' (1)",
        "Total: numbers; min 1,000.5, median 2,001, mean 2,001, max 3,001.5, sum 4,002; 1 blank",
    ]


def test_bars_are_as_long_as_their_values(tmp_path):
    said = run(
        tmp_path, "chart.py", SALES, "bar", "--x=région", "--y=total", "--decimal-comma", "--name=a.png"
    )
    assert "1 of 3 rows" in said and "[1] stands for 東京" in said
    with Image.open(tmp_path / "a.png") as image:
        rows = [image.convert("RGB").crop((0, y, image.width, y + 1)) for y in (165, 255)]
    longer, shorter = ({colour: count for count, colour in row.getcolors()}[BLUE] for row in rows)
    assert longer / shorter == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("kind", ["bar", "line", "histogram", "scatter"])
@pytest.mark.parametrize("rows", ["0,0", "-1e12,-0.00001\n3,7\n4"])
def test_every_chart_copes_with_awkward_numbers(tmp_path, kind, rows):
    assert run(tmp_path, "chart.py", f"a,b\n{rows}", kind, "--x=a", "--y=b", "--name=a").endswith(
        "Drew a.png\n"
    )
    with Image.open(tmp_path / "a.png") as image:
        assert len(image.getcolors()) > 1


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("a\n1", "There are: a."),
        ("", "must have a header"),
        (b"b\n\xe9", "--encoding"),
        ("b\nx", "No row has"),
    ],
)
def test_a_file_that_cannot_be_drawn_gets_one_line(tmp_path, content, advice):
    [line] = run(tmp_path, "chart.py", content, "histogram", "--x=b").splitlines()
    assert advice in line
