def main(params: dict[str, object]) -> dict[str, object]:
    return {}
