"""`report.docx`, from the report's own HTML: whatever the page shows unfolded."""

import io
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import docx
import lxml.html
import numpy as np
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.image.image import Image
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Cm, Pt, RGBColor

from multimix.files.writing import UNDATED, replacing
from multimix.report.style import WIDTH

_TEXT_WIDTH, _MOST_HEIGHT = 17.0, 21.0  # centimetres, on A4
_NOT_IN_XML = "[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_W = nsdecls("w")
_CELL_SIZES = (9, 8, 7, 6)  # points
_LETTER, _PADDING = 0.0185, 0.35  # centimetres: per letter and point of size, and per cell


def _borders(owner: str, size: int, *sides: str) -> Any:
    lines = "".join(f'<w:{side} w:val="single" w:sz="{size}" w:color="000000"/>' for side in sides)
    return parse_xml(f"<w:{owner} {_W}>{lines}</w:{owner}>")


def _text(node: Any) -> str:
    return re.sub(r"[ \t\r\n]+", " ", node.text_content()).strip()


def _fitted_widths(rows: list[list[str]]) -> tuple[int, np.ndarray]:
    """The largest type in which no word breaks and few cells wrap, and the columns' widths."""
    columns = list(zip(*rows, strict=True))
    words = np.array([max(len(w) for text in own for w in text.split(" ")) for own in columns])
    least = np.minimum(words * 1.15, 16)
    whole = np.maximum([min(max(map(len, own[1:]), default=0), 45) for own in columns], least)
    for size in _CELL_SIZES:
        room = (_TEXT_WIDTH - _PADDING * len(columns)) / (_LETTER * size)
        if (least + 0.6 * (whole - least)).sum() <= room:
            break
    # The longest cells give way first.
    caps = np.linspace(0, whole.max(), 200)[:, None]
    choices = np.maximum(np.minimum(whole, caps), least)
    letters = choices[max(0, np.count_nonzero(choices.sum(axis=1) <= room) - 1)]
    widths = _PADDING + _LETTER * size * letters
    return size, widths * min(1.25, _TEXT_WIDTH / widths.sum())


class _Document:
    def __init__(self, figures: Mapping[str, bytes]) -> None:
        self.figures, self.document = figures, docx.Document()
        page, styles = self.document.sections[0], self.document.styles
        page.page_width, page.page_height = Cm(21), Cm(29.7)
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Cm(2)
        styles["Normal"].font.name, styles["Normal"].font.size = "Arial", Pt(10)
        for name in ("Title", "Heading 1", "Heading 2", "Caption"):
            styles[name].font.color.rgb = RGBColor(0, 0, 0)
        styles["Caption"].font.bold = False
        for size in _CELL_SIZES:
            cell = styles.add_style(f"Cell {size}", WD_STYLE_TYPE.PARAGRAPH)
            cell.base_style, cell.font.size = styles["Normal"], Pt(size)
            cell.paragraph_format.space_after, cell.paragraph_format.line_spacing = Pt(2), 1

    def add(self, node: Any) -> None:
        if node.tag in ("h1", "h2", "h3"):
            self.document.add_heading(_text(node), int(node.tag[1]) - 1)
        elif node.tag in ("p", "summary", "figcaption"):
            self._paragraph(node)
        elif node.tag == "img":
            self._picture(self.figures[node.get("src")], node.get("alt"))
        elif node.tag == "table":
            self._table([[_text(cell) for cell in row] for row in node.iter("tr")])
        elif node.tag != "details" or "open" in node.attrib:
            for child in (child for child in node if child.get("class") != "fold"):
                self.add(child)

    def _paragraph(self, node: Any) -> None:
        is_small = node.tag == "figcaption" or node.get("class") == "quiet"
        paragraph = self.document.add_paragraph(style="Caption" if is_small else None)
        paragraph.paragraph_format.keep_with_next = node.tag == "summary" or None
        pieces = [(node.text, node.tag)]
        pieces += [
            p for child in node for p in ((child.text_content(), child.tag), (child.tail, ""))
        ]
        pieces = [(re.sub(r"[ \t\r\n]+", " ", text), tag) for text, tag in pieces if text]
        for at, (text, tag) in enumerate(pieces):
            run = paragraph.add_run(text if at else text.lstrip())
            run.bold, run.italic = tag in ("strong", "summary") or None, tag == "em" or None

    def _picture(self, png: bytes, description: str) -> None:
        image = Image.from_blob(png)
        width, height = image.width.inches, image.height.inches
        scale = min(_TEXT_WIDTH / WIDTH, _MOST_HEIGHT / height)
        picture = self.document.add_picture(io.BytesIO(png), Cm(width * scale))
        picture._inline.docPr.set("descr", description)
        holder = self.document.paragraphs[-1].paragraph_format
        holder.alignment, holder.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, True

    def _table(self, rows: list[list[str]]) -> None:
        """With rules above, below and under the header, as journals print them."""
        size, widths = _fitted_widths(rows)
        style = self.document.styles[f"Cell {size}"].style_id
        table = self.document.add_table(0, len(widths))
        table.autofit = False
        table._tbl.tblPr.insert_element_before(
            _borders("tblBorders", 8, "top", "bottom"), "w:tblLayout", "w:tblLook"
        )
        margins = "".join(f'<w:{side} w:w="50" w:type="dxa"/>' for side in ("left", "right"))
        table._tbl.tblPr.insert_element_before(
            parse_xml(f"<w:tblCellMar {_W}>{margins}</w:tblCellMar>"), "w:tblLook"
        )
        for column, width in zip(table.columns, widths, strict=True):
            column.width = Cm(width)
        for at, texts in enumerate(rows):
            row = table.add_row()
            for flag in ("cantSplit", "tblHeader")[: 1 if at else 2]:
                row._tr.get_or_add_trPr().append(parse_xml(f"<w:{flag} {_W}/>"))
            for cell, text in zip(row.cells, texts, strict=True):
                paragraph = cell.paragraphs[0]
                paragraph._p.style = style  # by its id, since a search by name is slow
                paragraph.add_run(text).bold = None if at else True
                if (len(rows) < 16 and at < len(rows) - 1) or not at:
                    paragraph.paragraph_format.keep_with_next = True
                if not at:
                    cell._tc.get_or_add_tcPr().append(_borders("tcBorders", 4, "bottom"))
        self.document.add_paragraph(style=f"Cell {size}")


def _parsed(html: str) -> Any:
    return lxml.html.fromstring(re.sub(_NOT_IN_XML, " ", html))


def figures_shown(html: str) -> set[str]:
    return set(map(str, _parsed(html).xpath("//img[not(ancestor::details[not(@open)])]/@src")))


def write_word(html: str, figures: Mapping[str, bytes], path: Path) -> None:
    """`figures` has a PNG for each of `figures_shown`."""
    page, built = _parsed(html), _Document(figures)
    built.add(page.find(".//main"))
    about, packed = built.document.core_properties, io.BytesIO()
    about.author, about.comments, about.title = "multimix", "", _text(page.find(".//h1"))[:255]
    built.document.save(packed)
    # Packed again without the time of day, so that a rerun gives the same bytes.
    with (
        replacing(path) as partial,
        zipfile.ZipFile(packed) as old,
        zipfile.ZipFile(partial, "w") as new,
    ):
        for name in old.namelist():
            entry = zipfile.ZipInfo(name, UNDATED.timetuple()[:6])
            new.writestr(entry, old.read(name), zipfile.ZIP_DEFLATED)
