"""Renders an invoice with Jinja2."""

from typing import Any

from jinja2 import Environment

TEMPLATE = Environment(autoescape=True).from_string(
    """<h1>Invoice for {{ customer | title }}</h1>
<table>{% for line in lines | sort(attribute="name") %}
<tr class="{{ loop.cycle('odd', 'even') }}"><td>{{ line.name }}<td>{{ "%.2f" | format(line.count * line.price) }}
{% endfor %}</table>
<p>{{ lines | sum(attribute="count") }} items</p>"""
)

PARAMETERS = {
    "customer": "ada & co",
    "lines": [{"name": f"part <{n * 7 % 30:02}>", "count": n % 4 + 1, "price": 1.5 * n} for n in range(30)],
}


def main(args: dict[str, Any]) -> dict[str, Any]:
    return {"html": TEMPLATE.render(args)}


def is_right(answer: dict[str, Any]) -> bool:
    parts = ("Invoice for Ada &amp; Co", '"even"><td>part &lt;07&gt;<td>3.00', "<p>73 items</p>")
    return all(part in answer["html"] for part in parts)
