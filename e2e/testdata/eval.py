"""Runs the code that a test sends, so that one snapshot serves many checks. The code's result is `result`."""

state = {}


def main(params):
    scope = {"params": params, "state": state}
    exec(params["code"], scope)
    return scope.get("result", {})
