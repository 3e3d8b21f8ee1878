# SPDX-License-Identifier: MIT
"""Taking turns, and reporting what came of it."""
import operator
import statistics


class Figure:
    """A value for each round. Arithmetic pairs the rounds."""

    def __init__(self, values):
        self.values = list(values)
        self.median = statistics.median(self.values)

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
        low, _, high = statistics.quantiles(self.values, method="inclusive")
        return f"{digits(self.median)}{unit} ({digits(low)} to {digits(high)})"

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

    def __init__(self):
        self.missed = []
        self.row("Work", "Measured", "Beside", "Result", "Target")
        print("|---|---|---|---|---|")

    def row(self, work, measured, beside="", result="", target=""):
        print(f"| {work} | {measured} | {beside} | {result} | {target} |", flush=True)

    def skip(self, work, why):
        self.row(work, f"skipped: {why}")

    def judge(self, work, figure, unit, at_least=None, at_most=None):
        """The last two cells of a row."""
        if at_least is None and at_most is None:
            return figure.show(unit), ""
        met = figure.median <= at_most if at_least is None else figure.median >= at_least
        if not met:
            self.missed.append(work)
        target = f"at most {at_most}" if at_least is None else f"at least {at_least}"
        return figure.show(unit), target + ("" if met else ": MISSED")

    def less(self, work, ours, other, theirs, at_least=None):
        self.row(work, ours.time(), f"{other}: {theirs.time()}",
                 *self.judge(work, theirs / ours, " times less", at_least=at_least))

    def ratio(self, work, ours, other, theirs, at_most=None):
        self.row(work, ours.time(), f"{other}: {theirs.time()}",
                 *self.judge(work, ours / theirs, " times", at_most=at_most))
