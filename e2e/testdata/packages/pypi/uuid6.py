# Needs: uuid6==2025.0.1 (IDs)
from uuid6 import uuid6, uuid7


def main(params):
    sixth, seventh = uuid6().hex, uuid7().hex
    return {"v6": sixth, "v6_without_time": sixth[16:], "v7": seventh, "v7_without_time": seventh[12:]}
