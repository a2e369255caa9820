"""Makes a PNG thumbnail of a picture with Pillow, which imports its formats on first use."""

import base64
import io
from typing import Any

from PIL import Image

_PIXELS = bytes(value for y in range(96) for x in range(128) for value in (x, y, 200))
PARAMETERS = {"picture": base64.b64encode(b"P6 128 96 255\n" + _PIXELS).decode()}


def main(args: dict[str, Any]) -> dict[str, Any]:
    picture = Image.open(io.BytesIO(base64.b64decode(args["picture"])))
    picture.thumbnail((32, 32))
    picture.save(file := io.BytesIO(), "PNG")
    return {"png": base64.b64encode(file.getvalue()).decode(), "blue": picture.getchannel("B").getextrema()}


def is_right(answer: dict[str, Any]) -> bool:
    header = base64.b64decode(answer["png"])[12:24]
    return header == b"IHDR\0\0\0\x20\0\0\0\x18" and answer["blue"] == [200, 200]
