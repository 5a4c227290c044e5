"""Runs a command on an emulated terminal. As a program, it draws the manual's picture.

usage: terminal.py PICTURE.png COMMAND...
"""

import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from collections.abc import Iterator
from typing import Any

import pyte
from PIL import Image, ImageDraw, ImageFont

BRAILLE = re.compile("[\u2801-\u28ff]")


def screens(command: list[str], columns: int, rows: int) -> Iterator[Any]:
    """The screen after each drawing of the dashboard, and at the end."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    environment = {**os.environ, "TERM": "xterm-256color", "NO_COLOR": ""}
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env=environment)
    os.close(theirs)
    output = b""
    with contextlib.suppress(OSError):  # It is how a terminal ends.
        while part := os.read(ours, 1 << 16):
            output += part
    assert process.wait() == 0, output
    screen = pyte.HistoryScreen(columns, rows)
    stream = pyte.ByteStream(screen)
    for part in re.split(rb"(?<=[0-9]A)", output):
        stream.feed(part)
        yield screen


def picture_of(screen: Any) -> Any:
    width, height = 9, 19
    colours = {"cyan": "#4cc9e0", "brown": "#f0b840"}
    font = ImageFont.truetype("DejaVuSansMono.ttf", 15)
    picture = Image.new(
        "RGB", (width * (screen.columns + 2), height * (screen.lines + 1)), "#16191d"
    )
    pen = ImageDraw.Draw(picture)
    for y in range(screen.lines):
        for x in range(screen.columns):
            cell = screen.buffer[y][x]
            left, top = width * (x + 1), height * y + 9
            colour = colours.get(cell.fg, "#d8dce0")
            if not BRAILLE.match(cell.data):
                pen.text((left, top), cell.data, colour, font)
                continue
            # The font has no Braille.
            for bit, (across, down) in enumerate(zip("00011101", "01201233", strict=True)):
                if ord(cell.data) >> bit & 1:
                    pen.circle((left + 2 + 4.5 * int(across), top + 2 + 4.7 * int(down)), 1, colour)
    return picture.quantize(32)


def main() -> None:
    live = [picture_of(screen) for screen in screens(sys.argv[2:], 142, 19)]
    live[len(live) * 2 // 3].save(sys.argv[1], optimize=True)


if __name__ == "__main__":
    main()
