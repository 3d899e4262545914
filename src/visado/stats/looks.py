"""The sizes at which a sequential run looks, and how they share the error rate. See docs/methods.md."""

FIRST_SIZE = 100
FAIR_SIZE = 350  # With no fault among them, fewer than 2% of images have one, at an early look's level.
LATER_LOOKS = 3
EARLY_SHARE = 1 / 25  # Of the error rate, for each early look. The last look has the rest.
WORTH_STOPPING = 2 / 3  # Any later, a look would save too little.


def early_sizes(images: int) -> list[int]:
    """Evenly spread on a log scale, and at least doubling."""
    step = max(2, (images / FAIR_SIZE) ** (1 / (LATER_LOOKS + 1)))
    sizes = [FIRST_SIZE, *(round(FAIR_SIZE * step**later) for later in range(LATER_LOOKS + 1))]
    return [size for size in sizes if size <= WORTH_STOPPING * images]


def levels(confidence: float, early_looks: int) -> list[float]:
    """Each look's confidence level. Their error rates add up to that of `confidence`."""
    shares = [EARLY_SHARE] * early_looks + [1 - EARLY_SHARE * early_looks]
    return [round(1 - (1 - confidence) * share, 12) for share in shares]
