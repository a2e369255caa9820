# Needs: python-ulid==4.2.0 (IDs)
from ulid import ULID


def main(params):
    key = str(ULID())
    return {"id": key, "id_without_time": key[10:]}
