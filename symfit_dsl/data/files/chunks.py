"""A large text file as chunks of whole rows, each of which is read as a small file is."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from symfit_dsl.data.files.grid import Grid
from symfit_dsl.data.files.text import SEARCHED_CHARACTERS, Sheet, count_line_ends, not_text
from symfit_dsl.data.files.wanted import Wanted
from symfit_dsl.errors import DataError

CHUNK_BYTES = 1 << 23
_LONGEST_CELL = 1 << 25  # in bytes, after which its quote is taken to be unclosed
_BLANK = b" \t\r\n,;|"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


class Chunks:
    """Opening it takes one quick pass, since the encoding may show only in the last byte."""

    def __init__(self, file: Path, wanted: Wanted, source: str) -> None:
        self._file, self._source = file, source
        with file.open("rb") as stream:
            start = stream.read(4)
        marked = [name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)]
        for self._encoding in marked[:1] or ("utf-8", "windows-1252"):
            try:
                self.sheet = self._look_over(wanted)
            except UnicodeDecodeError:
                continue
            return
        raise not_text(source)

    def _look_over(self, wanted: Wanted) -> Sheet:
        head = tail = gap = b""
        has_na, size = False, 4 * SEARCHED_CHARACTERS
        for block in self._blocks():
            head += block[: max(4 * size - len(head), 0)]
            has_na = (
                has_na or b'"NA"' in tail[-3:] + block[:3] or (b'"' in block and b'"NA"' in block)
            )
            if filled := len(block.rstrip(_BLANK)):  # a sheet may end in a million empty rows
                tail = (tail + gap + block[max(filled - size, 0) : filled])[-size:]
            gap = (block[filled:] if filled else gap + block)[-1000:]
        ends = head.decode(errors="ignore"), tail.decode(errors="ignore")
        return Sheet(*ends, has_na, wanted, self._source, self._encoding)

    def _blocks(self) -> Iterator[bytes]:
        """The content in UTF-8."""
        decoder = codecs.getincrementaldecoder(self._encoding)()
        keeps_ascii = self._encoding in ("utf-8", "windows-1252")
        try:
            with self._file.open("rb") as stream:
                while block := stream.read(CHUNK_BYTES):
                    is_plain = keeps_ascii and block.isascii() and not decoder.getstate()[0]
                    yield block if is_plain else decoder.decode(block).encode()
        except OSError as error:
            raise DataError(f"Cannot read {self._source}: {error.strerror or error}.") from None
        decoder.decode(b"", final=True)

    def grids(self) -> Iterator[Grid]:
        """The last has at least half a chunk's worth of rows, so that its end is the table's."""
        above, skipped, ready, rest = self.sheet.line_count_above, self.sheet.start, b"", b""
        for block in self._blocks():
            block, skipped = block[skipped:], max(skipped - len(block), 0)
            rest += block
            if ready and len(rest.rstrip(_BLANK)) < CHUNK_BYTES // 2 and len(rest) < _LONGEST_CELL:
                continue
            if end := self._end_of_rows(rest):
                if ready:
                    yield self.sheet.grid(ready, 0, above, is_last=False)
                    above += count_line_ends(ready)
                ready, rest = rest[:end], rest[end:]
        yield self.sheet.grid(ready + rest, 0, above, is_last=True)

    def _end_of_rows(self, content: bytes) -> int:
        """Just after the last line end that is outside quotes, or 0."""

        def line_start(before: int) -> int:
            return content.rfind(b"\n", 0, before) + 1 or content.rfind(b"\r", 0, before - 1) + 1

        end = line_start(len(content))
        if b'"' not in content or self._has_paired_quotes(content[:end]):
            return end
        separator = re.escape(self.sheet.separator).encode()
        quoted = re.compile(rb'(?<![^\r\n%b]) *"[^"]*+(?:""[^"]*+)*+(?:"|\Z)' % separator)
        for first, last in reversed([cell.span() for cell in quoted.finditer(content + b" ")]):
            if first < end < last and len(content) < _LONGEST_CELL:
                end = line_start(first) if first else 0
        return end

    def _has_paired_quotes(self, content: bytes) -> bool:
        """A quote opens a cell only at its start: elsewhere it may stand for inches."""
        characters = np.frombuffer(b"\n" + content, np.uint8)
        quotes = np.flatnonzero(characters == ord('"'))
        may_precede = list(f'\r\n"{self.sheet.separator}'.encode())
        return not len(quotes) % 2 and bool(np.isin(characters[quotes[::2] - 1], may_precede).all())
