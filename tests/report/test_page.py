from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from modelfile import model_fixtures
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier

from minrisk import MORD, AutoClassifier, CrammerSinger
from minrisk.report import write_report


class ParsedPage(HTMLParser):
    """The tag names, attribute names and whitespace-normalized text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.attributes = set()
        self.text = ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= dict(attrs).keys()

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def render_page(tmp_path):
    def render(model, X, y, **options):
        write_report(model, X, y, tmp_path / "report.html", **options)
        return ParsedPage(tmp_path / "report.html")

    return render


def test_the_verdict_follows_the_interval_of_the_saving(held_out, model, render_page):
    X, y = held_out
    saving = 1 + model.score(X, y) / model.cost_[y].mean(axis=0).min()
    assert f"costs {saving:.0%} less than always predicting" in render_page(model, X, y).text
    assert "costs more than always predicting" in render_page(model, -X, y).text
    for row_count in (1, 3):
        assert "do not show that the model beats" in render_page(model, X[:row_count], y[:row_count]).text


def test_user_text_is_escaped_and_the_page_is_self_contained(dataset, render_page):
    X, ranks = dataset
    labels = ["<script>alert(1)</script>", '"><img src=x>', "a &amp; {{ b }}"]
    frame = pd.DataFrame(X, columns=["<iframe>", "</style><em>", "<a href=x>", "\u202e"])
    y = pd.Series(np.array(labels)[ranks], name="<video>")
    page = render_page(CrammerSinger().fit(frame, y), frame, y)
    assert all(text in page.text for text in [*labels, *frame.columns[:3], y.name])
    assert "\u202e" not in page.text
    assert not page.tags & {"script", "img", "iframe", "em", "a", "video", "link"}
    assert not page.attributes & {"src", "href"}


@pytest.mark.parametrize("is_ordered", [True, False])
def test_many_levels_are_banded_only_if_ordered(dataset, render_page, is_ordered):
    X, _ = dataset
    y = np.clip(np.round(10 + 4 * X[:, 0] + X[:, 1]), 0, 19).astype(int)
    model_class = MORD if is_ordered else CrammerSinger
    page = render_page(model_class(alpha=0.1).fit(X, y), X, y)
    assert "svg" in page.tags
    assert ("Too high by" in page.text) == is_ordered
    assert ("The other 9" in page.text) != is_ordered


def test_a_saving_is_not_a_percentage_if_costs_are_negative(dataset, held_out, render_page):
    model = MORD(cost=np.abs(np.subtract.outer(range(3), range(3))) - 5).fit(*dataset)
    text = render_page(model, *held_out).text
    assert "a case less than always" in text
    assert "Correct predictions alone would cost \N{MINUS SIGN}5 a case" in text


def test_the_method_section_names_weights_and_absent_levels(dataset, model, render_page):
    X, y = dataset
    assert "count by their weights" not in render_page(model, X, y).text
    text = render_page(model, X, y, sample_weight=y).text
    assert "count by their weights" in text
    assert "levels with no cases here: 0." in text


@pytest.mark.parametrize(
    "name", [name for name, recipe in model_fixtures.list_recipes().items() if is_classifier(recipe[0])]
)
def test_the_report_of_every_model_agrees_with_its_score(name, tmp_path):
    model, input_format = model_fixtures.fit_model(name)
    X = model_fixtures.INPUTS[input_format](model_fixtures.TRAIN)
    y = model_fixtures.list_recipes()[name][2]
    assessment = write_report(model, X, y, tmp_path / "report.html")
    assert assessment.cost.value == pytest.approx(-model.score(X, y))
    assert ("Which columns matter" in ParsedPage(tmp_path / "report.html").text) == (input_format != "gram")


def test_invalid_input_leaves_an_existing_file_unchanged(dataset, model, tmp_path):
    X, y = dataset
    path = tmp_path / "report.html"
    path.write_text("previous")
    with pytest.raises(ValueError, match="599 true labels and 600 predictions"):
        write_report(model, X, y[1:], path)
    with pytest.raises(TypeError, match="DummyClassifier has no costs"):
        write_report(DummyClassifier().fit(X, y), X, y, path)
    assert path.read_text() == "previous"


def test_training_rows_get_no_verdict(dataset, model, render_page):
    text = render_page(model, *dataset).text
    assert "No verdict: the model was trained on these cases." in text
    assert "than always predicting" not in text


def test_a_page_of_decisions_shows_its_options_as_text(lending_model, loans, render_page):
    X, y, _ = loans
    page = render_page(
        lending_model,
        X,
        y,
        groups=pd.Series(np.arange(800) // 2, name="<kbd>"),
        baseline=pd.Series(["approve"] * 800, name="<em>"),
        by=pd.Series(["<img>", "{{ 1 }}"] * 400, name="<a>"),
        title="</title><script>",
        unit="<q>",
    )
    cost = -lending_model.score(X, y)
    phrases = ["in 400 groups by <kbd>", "less than the current decisions (<em>)", "Cost by <a>", "{{ 1 }}"]
    for phrase in [*phrases, "</title><script>", f"Cost per case {cost:.1f} <q>", "at most 10%"]:
        assert phrase in page.text
    assert "polyline" in page.tags
    assert not page.tags & {"kbd", "em", "img", "a", "script", "q"}


def test_a_text_column_is_permuted_and_its_training_rows_are_recognized(dataset, render_page):
    X, y = dataset
    words = np.array(["dreadful", "decent", "superb"])[y]
    frame = pd.DataFrame(
        {"x": X[:, 1], "review": [f"a {word} stay in room {row}" for row, word in enumerate(words)]}
    )
    model = AutoClassifier(models=["multinomial-logistic"], kinds={"review": "text"}, n_jobs=1, time_limit=5)
    text = render_page(model.fit(frame, y), frame, y).text
    assert "is shuffled. review" in text
    assert "trained on these cases" in text
