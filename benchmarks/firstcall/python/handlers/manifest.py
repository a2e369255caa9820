"""Scales the services in a YAML file with PyYAML."""

from typing import Any

import yaml

_SERVICE = "  web{0}:\n    image: shop:1.{0}\n    replicas: {0}\n    ports: [80, 443]\n    since: 2020-01-0{0}\n"
PARAMETERS = {"yaml": "services:\n" + "".join(map(_SERVICE.format, range(1, 5))), "factor": 3}


def main(args: dict[str, Any]) -> dict[str, Any]:
    manifest = yaml.safe_load(args["yaml"])
    for service in manifest["services"].values():
        service["replicas"] *= args["factor"]
    return {"yaml": yaml.safe_dump(manifest)}


def is_right(answer: dict[str, Any]) -> bool:
    return bool(answer["yaml"].endswith("    - 443\n    replicas: 12\n    since: 2020-01-04\n"))
