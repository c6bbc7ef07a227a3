"""Tests reports as HTML and JUnit XML, and their notebook representation."""

import pickle
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import nnparity
from small_net import X, make_correct_dump, make_faulty_dump, make_network, make_samples
from support import make_single_node_model

MARKUP_NAME = '"></iframe><b>&amp;'


def parse_tags(text):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(text)
    return tags


def save_and_read(report, path, **options):
    report.save(path, **options)
    return Path(path).read_text()


def test_notebook_gets_the_page_in_a_sandbox():
    model = make_single_node_model("Neg", {"x": X}, outputs=[MARKUP_NAME])
    report = pickle.loads(pickle.dumps(nnparity.compare(model, X, X)))
    [(tag, attributes)] = parse_tags(report._repr_html_())
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == save_and_read(report, "report.html")


def test_report_without_a_page_shows_as_text():
    report = nnparity.info(make_single_node_model("Neg", {"x": X}, outputs=[MARKUP_NAME]))
    assert MARKUP_NAME in str(report)
    assert parse_tags(report._repr_html_()) == [("pre", {})]
    with pytest.raises(nnparity.UnsupportedError, match=r"expected one of \.txt, \.json$"):
        report.save("report.html")


@pytest.mark.parametrize(
    "make_report",
    [
        lambda: nnparity.compare(make_network(), X, make_faulty_dump()),
        lambda: nnparity.quantize(make_network(), make_samples(3), backend="int8"),
        lambda: nnparity.quantize(make_network(), make_samples(3), backend="int8", repair=True),
    ],
)
def test_page_can_omit_tensor_data(make_report):
    report = make_report()
    assert (
        len(save_and_read(report, "all.html"))
        > len(save_and_read(report, "bare.html", data=False))
        > 1000
    )
    with pytest.raises(nnparity.InvalidArgumentError, match="data=False requires"):
        report.save("report.json", data=False)


def test_junit():
    def count_failures(report):
        return len(list(ElementTree.fromstring(save_and_read(report, "junit.xml")).iter("failure")))

    assert count_failures(nnparity.compare(make_network(), X, make_faulty_dump())) > 0
    assert count_failures(nnparity.compare(make_network(), X, make_correct_dump())) == 0
    assert count_failures(nnparity.convert(make_network(), fold=True)) == 0
    assert (
        count_failures(nnparity.check(make_network(shape=("n", 3, "h", "w")), "static-shapes")) > 0
    )
