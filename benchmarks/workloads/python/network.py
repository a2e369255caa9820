"""Answers at once with a small HTTP response, so that all of its time is the way there and back."""


def main(params: dict[str, str]) -> dict[str, object]:
    return {"answer": {"statusCode": 200, "headers": {"Content-Type": "text/plain"}, "body": params["token"]}}
