"""Turns Markdown into HTML, with extensions that Markdown imports by name."""

from typing import Any

import markdown

_SECTION = """## Step {0}

Mix *flour* and **water**, as [the guide](/guide/{0}) says.

| what | grams |
|---|---|
| flour | {0}00 |

```
knead --minutes {0}
```
"""
PARAMETERS = {"text": "\n".join(map(_SECTION.format, range(1, 5)))}


def main(args: dict[str, Any]) -> dict[str, Any]:
    return {"html": markdown.markdown(args["text"], extensions=["tables", "fenced_code", "toc"])}


def is_right(answer: dict[str, Any]) -> bool:
    parts = ('<h2 id="step-4">', "<td>300</td>", '<a href="/guide/2">', "<code>knead --minutes 1")
    return all(part in answer["html"] for part in parts)
