"""Scrapes a table of orders with Beautiful Soup and dateutil, and adds up its cents by month."""

import time

from bs4 import BeautifulSoup
from dateutil.parser import parse


def main(params: dict[str, str]) -> dict[str, object]:
    began = time.perf_counter()
    totals: dict[str, int] = {}
    for row in BeautifulSoup(params["page"], "lxml").select("table#orders tr"):
        day, cents = (cell.get_text() for cell in row.find_all("td"))
        month = parse(day).strftime("%Y-%m")
        totals[month] = totals.get(month, 0) + int(cents)
    return {"answer": totals, "ms": (time.perf_counter() - began) * 1000}
