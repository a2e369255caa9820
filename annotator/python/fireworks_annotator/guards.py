"""Why compiled code gives a call back to the interpreter, in words for the user."""

_RAISES = "it raises an exception"
_REASONS = {
    "signature": "it is given values of a type that is not compiled",
    "patched": "a function, module or default that it uses has been replaced",
    "alias": "data that it changes is also reached in another way",
    "threads": "other threads exist, and could change what it uses",
    "signals": "a handler is set for a timer's signal",
    "cost": "copying its data takes longer than compiling saves",
    "overflow": "an integer needs more than 64 bits",
    "precision": "an integer is too large to be exact as a float",
    "domain": "an operation has no ordinary finite result",
    "type": "it meets a mix of types that is not compiled",
    "unbound": "it reads a variable that compiled code has no value for",
    "recursion": "its calls nest too deeply",
    "memory": "it needs more than 64 MiB",
}


def explain(guard: str) -> str:
    return f"{_REASONS.get(guard, _RAISES)} (guard `{guard}`)"
