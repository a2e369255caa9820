"""What the hypercall says of the functions and modules that the snapshot has, and lacks."""

import pytest

pytestmark = pytest.mark.cpython

ACTION = """
def total(n):
    return sum(i * i for i in range(n)) + len([i for i in range(n)])
def grow(text):
    for _ in range(2):
        sorted([{text}])
def main(args):
    import quiet, noisy
    return {}
"""


def test_notes_say_why_code_is_not_compiled_and_what_is_preloaded(start):
    files = {"__main__.py": ACTION, "quiet.py": "ONE = 1", "noisy.py": "open('/dev/null', 'w').write('x')"}
    profile = [{"function": "grow", "signature": "int"}]
    notes = start(files).snapshot(jit=True, learned=["quiet", "noisy"], profile=profile).hypercall["notes"]
    reasons = {one["name"]: (one["reason"], one.get("line")) for one in notes["notCompiled"]}
    assert reasons["total"] == ("no call has spent enough time in it yet", None)
    assert reasons["grow"] == ("sorts a list of set", 5)
    assert "main" in reasons
    assert (notes["preloaded"], [one["name"] for one in notes["notPreloaded"]]) == (["quiet"], ["noisy"])
