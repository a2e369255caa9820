"""The workload imports, with its packages loaded inside main."""

import time


def main(params: dict[str, str]) -> dict[str, object]:
    began = time.perf_counter()
    import requests
    from bs4 import BeautifulSoup
    from dateutil.parser import parse

    date = parse(BeautifulSoup(params["page"], "lxml").get_text()).date().isoformat()
    answer = requests.Request("GET", "https://example.test/", params={"day": date}).prepare().url
    return {"answer": answer, "ms": (time.perf_counter() - began) * 1000}
