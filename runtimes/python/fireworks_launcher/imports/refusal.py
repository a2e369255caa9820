"""Why a module is not loaded ahead."""


class Refusal(Exception):
    def __init__(self, reason: str, loading: list[str] | None = None) -> None:
        super().__init__(reason)
        # The modules that were loading at the time, if known. Each would be refused for the same reason.
        self.loading = loading or []
