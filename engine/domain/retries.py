"""How long to wait before trying again."""


def backoff(failures: int, at_least: float = 0.0) -> float:
    return max(at_least, min(2.0 ** min(failures, 6), 60.0))
