"""Lists a series of meetings in another time zone with dateutil."""

from typing import Any

from dateutil import parser, rrule, tz

PARAMETERS = {"first": "March 4, 2024 9:30 am", "rule": "FREQ=WEEKLY;BYDAY=MO,TH;COUNT=12", "zone": "Europe/Paris"}


def main(args: dict[str, Any]) -> dict[str, Any]:
    first = parser.parse(args["first"]).replace(tzinfo=tz.gettz("America/New_York"))
    zone = tz.gettz(args["zone"])
    return {"times": [time.astimezone(zone).isoformat() for time in rrule.rrulestr(args["rule"], dtstart=first)]}


def is_right(answer: dict[str, Any]) -> bool:
    return bool(answer["times"][1:3] == ["2024-03-07T15:30:00+01:00", "2024-03-11T14:30:00+01:00"])
