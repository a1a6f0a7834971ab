"""XML as a tree of elements that know their lines. A place in a POMDPX file is a line."""

from __future__ import annotations

from dataclasses import dataclass, field
from xml.parsers import expat

from shortmem.formats.files import Fault, quoted


@dataclass(slots=True)
class Element:
    tag: str
    line: int
    attributes: dict[str, str]
    children: list[Element] = field(default_factory=list)
    text: list[str] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        return "".join(self.text).split()

    def holding(self, *tags: str) -> list[Element]:
        """The children, which must be among `tags`: to skip one could change the model."""
        for child in self.children:
            if child.tag not in tags:
                expected = ", ".join(f"<{tag}>" for tag in tags)
                raise Fault(child.line, f"<{self.tag}> holds {expected}, not {quoted(child.tag)}")
        return self.children

    def optional(self, tag: str) -> Element | None:
        found = [child for child in self.children if child.tag == tag]
        if len(found) > 1:
            raise Fault(found[1].line, f"<{self.tag}> has a second <{tag}>")
        return found[0] if found else None

    def child(self, tag: str) -> Element:
        if (found := self.optional(tag)) is None:
            raise Fault(self.line, f"<{self.tag}> needs a <{tag}>")
        return found

    def word(self) -> str:
        if len(words := self.words) != 1:
            raise Fault(self.line, f"<{self.tag}> must hold one value, not {len(words)}")
        return words[0]

    def attribute(self, name: str) -> str:
        if not (value := self.attributes.get(name, "").strip()):
            raise Fault(self.line, f"<{self.tag}> needs the attribute {name}")
        return value


def parse(content: bytes) -> Element:
    """The root. Entities can only be declared in a DOCTYPE, so that is refused."""
    parser = expat.ParserCreate()
    open_elements = [Element("", 0, {})]

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag, parser.CurrentLineNumber, attributes)
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_doctype(*_: object) -> None:
        raise Fault(parser.CurrentLineNumber, "entities are never expanded; remove the <!DOCTYPE>")

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].text.append(text)
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(content, True)
    except Fault:
        raise
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise Fault(
            error.lineno, f"the XML is broken at column {error.offset + 1}: {reason}"
        ) from None
    except (LookupError, ValueError):
        raise Fault(1, "the declared encoding cannot be read; save the file as UTF-8") from None
    return open_elements[0].children[0]
