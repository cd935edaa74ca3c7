"""The README repeats the figures of the manual, whose tables say how they were made."""

import re
import runpy
import textwrap
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
README = (CHECKOUT / "README.rst").read_text(encoding="utf-8")
RESULTS = CHECKOUT / "doc" / "results"

#: For each job, its table, and the row and column of our figure and of the alternative.
JOBS = {
    "improve k-NN": ("labels", ("mean", "NCA"), ("mean", "Euclidean")),
    "adapt embeddings": (
        "embeddings",
        ("nl2bash, shared", "InfoNCE"),
        ("nl2bash, shared", "cosine"),
    ),
    "link records": (
        "records_matches",
        ("abt_buy", "ours"),
        ("abt_buy", "first hit: TF-IDF"),
    ),
    "do hybrid search": (
        "records_hybrid",
        ("sec10k", "RecordSimilarity"),
        ("sec10k", "TF-IDF of words"),
    ),
    "verify pairs": ("verification", ("lfw", "InfoNCE"), ("lfw", "cosine")),
    "predict from a table": ("tables", ("uci17", "RFM"), ("uci17", "boosting")),
    "cluster with": ("clustering", ("200 random", "mean"), ("none: k-means", "mean")),
    "map items": ("triplets", ("material|2,000", "ours"), ("material|2,000", "t-STE")),
}


def rows(text):
    """Return the rows of the first simple table, as dicts by the header's cells."""
    table = re.search(r"^=+  [= ]+\n(.+)\n[= ]+\n((?:[^=].*\n)+)", text, re.MULTILINE)
    header, *body = (re.split("  +", r) for r in [table[1], *table[2].splitlines()])
    return [dict(zip(header, cells, strict=True)) for cells in body]


def result(table, row):
    """Return the first row of a table of results that starts with these cells."""
    found = rows((RESULTS / f"{table}.rst").read_text(encoding="utf-8"))
    return next(r for r in found if "|".join(r.values()).startswith(f"{row}|"))


def test_each_job_has_the_figures_of_its_results():
    listed = re.findall(r"\* - (.+)\n +- `.+\n +- ([\d.]+).*\n +- ([\d.]+)", README)
    assert len(listed) == README.count("   * - ") - 1
    for (text, *figures), (job, (table, *cells)) in zip(
        listed, JOBS.items(), strict=True
    ):
        assert text.startswith(job)
        assert figures == [result(table, r)[column].split()[0] for r, column in cells]


def test_the_speed_table_has_the_figures_of_its_results():
    for row in rows(README.partition("\nSpeed\n")[2]):
        found = result("speed_summary", f"{row['learner']}|{row['peer'].split()[-1]}")
        ratio = float(found["mean ratio"].removesuffix("×"))
        assert float(row["times faster"]) == float(f"{ratio:.2g}")
        assert row["sets"] == found["sets"]
        assert f"{row['our error']} / {row['its error']}" == found["mean error %"]


def test_the_example_prints_what_its_comment_says(capsys):
    block = re.search(r"code-block:: python\n((?:\n|    .*\n)+)", README)[1]
    exec(textwrap.dedent(block), {})
    said = map(float, re.search(r"# ([\d.]+), then ([\d.]+)", block).groups())
    printed = map(float, capsys.readouterr().out.split())
    assert list(printed) == pytest.approx(list(said), abs=0.02)


@pytest.mark.parametrize("path", sorted(RESULTS.glob("*.rst")), ids=lambda p: p.stem)
def test_each_table_says_whether_constants_were_chosen_on_its_data(path):
    notes = runpy.run_path(CHECKOUT / "bench" / "tuning.py")["TUNING"]
    assert f"\n{notes[path.stem]}\nFrom ``" in path.read_text(encoding="utf-8")
