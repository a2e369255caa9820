"""Reads the prices off a web page with BeautifulSoup."""

from typing import Any

from bs4 import BeautifulSoup

_ITEM = '<li class="item"><a href="/p/{0}">Item&nbsp;{0}</a> <span class="price">{0}.50</span></li>'
PARAMETERS = {"page": f"<html><title>Shop</title><ul>{''.join(map(_ITEM.format, range(15)))}</ul></html>"}


def main(args: dict[str, Any]) -> dict[str, Any]:
    page = BeautifulSoup(args["page"], "html.parser")
    links = [link["href"] for link in page.select("li.item > a")]
    return {"last": links[-1], "total": sum(float(price.text) for price in page.select(".price"))}


def is_right(answer: dict[str, Any]) -> bool:
    return answer == {"last": "/p/14", "total": 112.5}
