# SPDX-License-Identifier: MIT
"""Taking turns, and reporting what came of it."""
import math
import operator
import statistics


class Figure:
    """A value for each round. Arithmetic pairs the rounds."""

    def __init__(self, values):
        self.values = list(values)
        self.median = statistics.median(self.values)
        self.low, _, self.high = (statistics.quantiles(self.values, method="inclusive")
                                  if len(self.values) > 1 else [self.median] * 3)

    def combine(self, other, how):
        others = other.values if isinstance(other, Figure) else [other] * len(self.values)
        return Figure(how(a, b) for a, b in zip(self.values, others, strict=True))

    def __truediv__(self, other):
        return self.combine(other, operator.truediv)

    def __sub__(self, other):
        return self.combine(other, operator.sub)

    def __mul__(self, other):
        return self.combine(other, operator.mul)

    def show(self, unit=""):
        """The median, and the quartiles."""
        if len(self.values) == 1:
            return f"{digits(self.median)}{unit}"
        return f"{digits(self.median)}{unit} ({digits(self.low)} to {digits(self.high)})"

    def time(self):
        """Of values in nanoseconds."""
        for unit, ns in ("s", 1e9), ("ms", 1e6), ("µs", 1e3):
            if abs(self.median) >= ns:
                return (self / ns).show(f" {unit}")
        return self.show(" ns")


def digits(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def take_turns(rounds, *sides):
    """Calls each side once a round, in an order that rotates. Returns a Figure for each."""
    values = [[] for _ in sides]
    for number in range(rounds):
        for i in range(number, number + len(sides)):
            values[i % len(sides)].append(sides[i % len(sides)]())
    return [Figure(each) for each in values]


class Report:
    """Rows of a Markdown table. A target binds the bpf engine only."""

    def __init__(self, quick):
        self.quick = quick
        self.missed = []
        self.row("Work", "Measured", "Beside", "Result", "Target")
        print("|---|---|---|---|---|")

    def row(self, work, measured, beside="", result="", target=""):
        print(f"| {work} | {measured} | {beside} | {result} | {target} |", flush=True)

    def skip(self, work, why):
        self.row(work, f"skipped: {why}")

    def miss(self, work, why):
        self.missed.append(work)
        self.row(work, why, target="MISSED")

    def judge(self, work, figure, unit, at_least=None, at_most=None):
        """The last two cells of a row."""
        target = ", ".join(f"{words} {limit}" for words, limit
                           in (("at least", at_least), ("at most", at_most)) if limit)
        if not (at_least or -math.inf) <= figure.median <= (at_most or math.inf):
            self.missed.append(work)
            target += ": MISSED"
        return figure.show(unit), target

    def less(self, work, ours, other, theirs, at_least=None):
        self.row(work, ours.time(), f"{other}: {theirs.time()}",
                 *self.judge(work, theirs / ours, " times less", at_least=at_least))

    def ratio(self, work, ours, other, theirs, at_most=None, at_least=None):
        if min(ours.low, theirs.low) > 0:
            cells = self.judge(work, ours / theirs, " times", at_least, at_most)
        else:
            cells = ["lost in the noise"]
            self.missed += [work] if at_most else []
        self.row(work, ours.time(), f"{other}: {theirs.time()}", *cells)
