# Needs: argon2-cffi==25.1.0 (crypto)
from argon2 import PasswordHasher

hasher = PasswordHasher(time_cost=1, memory_cost=64, parallelism=1)


def main(params):
    hashed = hasher.hash("dummy")
    assert hasher.verify(hashed, "dummy")
    return {"hash": hashed}
