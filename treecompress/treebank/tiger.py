"""TIGER-XML (König, Lezius and Voormann 2003)."""

from collections.abc import Iterator
from typing import Any
from xml.parsers.expat import ErrorString

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from .building import Fault
from .graphs import TOP, Graph, Link

_CHUNK = 1 << 16
_Element = tuple[str, dict[str, str], int]  # name, attributes, line


def tiger_graphs(text: str) -> Iterator[Graph | Fault]:
    """Each sentence, or what is wrong with it. No document tree is built, so a corpus may be large."""
    stripped = text.lstrip()  # XML allows nothing before its declaration, but editors leave blank lines
    collector = _Collector(text.count("\n", 0, len(text) - len(stripped)))
    try:
        for start in range(0, len(stripped), _CHUNK):
            collector.parser.feed(stripped[start : start + _CHUNK])
            yield from collector.graphs
            collector.graphs.clear()
        collector.parser.close()
        yield from collector.graphs
    except ParseError as error:
        raise Fault(
            f"malformed XML: {ErrorString(error.code)}", collector.offset + error.position[0]
        ) from None
    except DefusedXmlException:
        raise Fault(
            "XML that declares entities or refers to other files is not read", collector.line
        ) from None


class _Collector:
    """The XML parser's target: it gathers the elements of one sentence at a time."""

    def __init__(self, offset: int) -> None:
        self.offset = offset
        self.parser: Any = DefusedXMLParser(target=self)
        self.elements: list[_Element] = []
        self.graphs: list[Graph | Fault] = []

    @property
    def line(self) -> int:
        return self.offset + self.parser.parser.CurrentLineNumber

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition("}")[2]
        if name == "subcorpus" and "external" in attributes:
            raise Fault(
                f"this subcorpus is in another file; give {attributes['external']!r} itself", self.line
            )
        if name in ("graph", "t", "nt", "edge"):
            self.elements.append((name, attributes, self.line))

    def end(self, tag: str) -> None:
        if tag.rpartition("}")[2] in ("graph", "s", "corpus") and self.elements:
            try:
                self.graphs.append(_graph(self.elements))
            except Fault as fault:
                self.graphs.append(fault)
            self.elements = []


def _graph(elements: list[_Element]) -> Graph:
    words: list[str] = []
    labels: dict[str, dict[str, str]] = {"t": {}, "nt": {}}  # of words and of phrases, by id
    above: dict[str, tuple[str, int]] = {}  # by id: the edge's label and the parent
    lines: dict[str, int] = {}
    for element in elements:
        name, attributes, line = element
        if name == "edge":
            child = _attribute(element, "idref").removeprefix("#")
            if child in above or not labels["nt"]:
                raise Fault(f"{child!r} needs one parent phrase; others go in <secedge>", line)
            above[child], lines[child] = (attributes.get("label", ""), len(labels["nt"]) - 1), line
        elif name != "graph":
            key = _attribute(element, "id")
            if key in labels["t"] or key in labels["nt"]:
                raise Fault(f"the id {key!r} is used twice in this sentence", line)
            labels[name][key] = _attribute(element, *(["cat"] if name == "nt" else ["pos", "postag", "tag"]))
            if name == "t":
                words.append(_attribute(element, "word", "form"))
    for child, line in lines.items():
        if child not in labels["t"] and child not in labels["nt"]:
            raise Fault(f"an edge leads to {child!r}, which is not in this sentence", line)
    leaves, phrases = (
        [Link(label, *above.get(key, ("", TOP))) for key, label in labels[name].items()]
        for name in ("t", "nt")
    )
    return Graph(elements[0][2], words, leaves, phrases)


def _attribute(element: _Element, *keys: str) -> str:
    name, attributes, line = element
    for key in keys:
        if value := attributes.get(key, "").strip(" \t\n"):
            return value
    raise Fault(f"<{name}> has no {keys[0]}", line)
