# SPDX-License-Identifier: MIT
"""What happens on a simulated host. Each function sets the host's truth by construction."""

from hosts import Container, Host


def strong(host: Host) -> None:
    host.thrash(host.bursts(host.onset), 1.0)


def mild(host: Host) -> None:
    host.thrash(host.bursts(host.onset), 0.25)


def sustained(host: Host) -> None:
    host.thrash(host.from_onset(), 0.5)


def three_victims(host: Host) -> None:
    host.thrash(host.bursts(host.onset), 0.6, victims=3)


def faint(host: Host) -> None:
    host.thrash(host.bursts(host.onset), 0.1)


def two_antagonists(host: Host) -> None:
    for _ in range(2):
        host.thrash(host.bursts(host.onset), 0.3)


def same_start(host: Host) -> None:
    """Three harmless cache-heavy jobs start with the antagonist, then go their own ways."""
    host.thrash(host.bursts(host.onset), 0.5)
    for _ in range(3):
        host.add_job(host.bursts(host.onset), host.random.uniform(10, 30))


def cpu_hog(host: Host) -> None:
    """The victim waits for a CPU; its CPI does not move."""
    active, victim = host.bursts(host.onset), host.services[0]
    host.blame(victim, host.add_job(active, 0.2))
    added = host.noisy(0.25, 0.15)
    victim.wait = [wait + on * more for wait, on, more in zip(victim.wait, active, added)]


def quiet(host: Host) -> None:
    pass


def own_load(host: Host) -> None:
    """Traffic doubles for three services at once, and their CPI follows."""
    active = host.bursts(host.onset)
    for service in host.services[:3]:
        service.cpus = [cpus * (1 + on) for cpus, on in zip(service.cpus, active)]
        host.slow(service, active, 0.15)


def own_quota(host: Host) -> None:
    """A service waits on its own quota while a job happens to run in step with it."""
    active = host.bursts(host.onset)
    host.services[0].throttled = [on * share for on, share in zip(active, host.noisy(0.3, 0.15))]
    host.add_job(active, 0.2)


def pod_quota(host: Host) -> None:
    """The same, but the quota is an ancestor's."""
    own_quota(host)
    host.services[0].quota_field = "cpu_throttled_above_ns"


def outside_load(host: Host) -> None:
    """The antagonist is in no container, and a small one that helps it runs in step."""
    active = host.bursts(host.onset)
    host.thrash(active, 0.5).listed = False
    host.add([0.01 + 0.5 * on for on in active], 3)
    host.truth.clear()


def own_phase(host: Host) -> None:
    """A service does slower work of its own from time to time."""
    host.slow(host.services[0], host.bursts(host.onset), 0.6)


def sidecar(host: Host) -> None:
    """The antagonist has a small helper that runs in step."""
    active = host.bursts(host.onset)
    host.thrash(active, 0.5)
    host.add([0.01 + 0.4 * on for on in active], 3)


def own_sidecar(host: Host) -> None:
    """A service's traffic doubles, and a busy proxy's with it."""
    active, service = host.bursts(host.onset), host.services[0]
    service.cpus = [cpus * (1 + on) for cpus, on in zip(service.cpus, active)]
    host.slow(service, active, 0.3)
    host.add([0.3 + 2 * on for on in active], 12)


def newcomer(host: Host) -> None:
    """The antagonist does not exist until it does harm."""
    host.thrash(host.from_onset(), 0.5).born = host.onset


def runs_of(host: Host, active: list[float]) -> list[Container]:
    """A container of one job for each burst."""
    runs: list[Container] = []
    mpki = host.random.uniform(10, 30)
    for t, on in enumerate(active):
        if on and not (t and active[t - 1]):
            runs.append(host.add_job(active, mpki))
            runs[-1].born, runs[-1].job = t, runs[0].id
        elif t and active[t - 1] and not on:
            runs[-1].exits = t - 1
    return runs


def cron(host: Host) -> None:
    """Each run of the antagonist has a new id, and so has each of a harmless job."""
    active = host.bursts(host.onset)
    host.slow(host.services[0], active, 0.5)
    for run in runs_of(host, active):
        host.blame(host.services[0], run)
    runs_of(host, host.bursts(0))


def churn(host: Host) -> None:
    """About once a minute a harmless cache-heavy job starts, and runs for a few."""
    for _ in range(120):
        job = host.add_job([1.0] * host.steps, host.random.uniform(10, 30))
        job.born = host.random.randrange(host.steps)
        job.exits = job.born + host.random.randint(60, 300) // host.step_s


def churn_and_phase(host: Host) -> None:
    churn(host)
    own_phase(host)


def churn_and_thrasher(host: Host) -> None:
    churn(host)
    host.thrash(host.bursts(host.onset), 0.5)


def phase_and_thrasher(host: Host) -> None:
    """The victim has always had slow phases of its own."""
    host.slow(host.services[0], host.bursts(0), 0.3)
    host.thrash(host.bursts(host.onset), 0.8)


def turns_bad(host: Host) -> None:
    """A steady service starts to sweep the cache, with no more CPU than before."""
    active = host.bursts(host.onset)
    antagonist = host.add(host.drift(3), 2)
    for t, on in enumerate(active):
        antagonist.cpi[t] *= 1 + on
        antagonist.mpki[t] *= 1 + 30 * on
    host.slow(host.services[0], active, 0.5)
    host.blame(host.services[0], antagonist)


def fixed_rate(host: Host) -> None:
    """Three victims serve as many requests as ever, so they use more CPU in step with the harm."""
    active = host.bursts(host.onset)
    host.thrash(active, 0.6, victims=3)
    for victim in host.services[:3]:
        victim.cpus = [cpus * (1 + 0.6 * on) for cpus, on in zip(victim.cpus, active)]


def outside_victims(host: Host) -> None:
    """The same, but the antagonist is in no container."""
    fixed_rate(host)
    host.containers[-1].listed = False
    host.truth.clear()


def graded(host: Host) -> None:
    """The antagonist's activity wanders, starts between two snapshots, and harms in proportion."""
    bursts = host.bursts(host.onset)
    edged = [on if on == last else host.random.random() for last, on in zip([0.0] + bursts, bursts)]
    host.thrash([on * level ** 2 for on, level in zip(edged, host.drift(1))], 0.6)


def wandering(host: Host) -> None:
    """Every service's CPI wanders by itself, by about 8%."""
    for service in host.services:
        service.cpi = [cpi * level ** 0.5 for cpi, level in zip(service.cpi, host.drift(1))]


def wandering_victim(host: Host) -> None:
    wandering(host)
    host.thrash(host.bursts(host.onset), 0.6)


def nested(host: Host) -> None:
    """Victim and antagonist are inside one container."""
    outer = host.add(host.drift(0.1), 2)
    host.services[0].parent = outer
    host.thrash(host.bursts(host.onset), 0.5).parent = outer


def nested_quota(host: Host) -> None:
    """The service on a quota is inside another container, which therefore waits too."""
    own_quota(host)
    host.services[0].parent = host.add(host.drift(0.1), 2)


def capped(host: Host) -> None:
    """A cap on the antagonist halves the harm, and a harmless job takes the CPU that is freed."""
    cap = host.onset + 300 // host.step_s
    under_cap = [float(t >= cap) for t in range(host.steps)]
    antagonist = host.thrash([on - 0.5 * off for on, off in zip(host.from_onset(), under_cap)], 1.0)
    antagonist.cpus[cap:] = [0.1] * (host.steps - cap)
    antagonist.throttled = [0.9 * on for on in under_cap]
    host.add_job(under_cap, host.random.uniform(10, 30))


def lull(host: Host) -> None:
    """A service's traffic falls, its caches cool, and a batch job takes the CPU that is freed."""
    active, service = host.bursts(host.onset), host.services[0]
    service.cpus = [cpus * (1 - 0.6 * on) for cpus, on in zip(service.cpus, active)]
    host.slow(service, active, 0.3)
    host.add_job(active, host.random.uniform(10, 30))


def warm_up(host: Host) -> None:
    """A service restarts and is slow for five minutes, while a job loads its data."""
    active = [float(0 <= (t - host.onset) * host.step_s < 300) for t in range(host.steps)]
    host.services[0].restarts = {host.onset}
    host.slow(host.services[0], active, 0.6)
    host.add_job(active, host.random.uniform(10, 30))


def phase_and_sidecar(host: Host) -> None:
    """A large service's own phases make it wait and miss, and wake a small helper."""
    active, service = host.bursts(host.onset), host.add(host.drift(6), 6)
    host.slow(service, active, 0.6)
    service.wait = [wait + 0.6 * on for wait, on in zip(service.wait, active)]
    host.add([0.01 + 0.15 * on for on in active], 8)


def swelling(host: Host) -> None:
    """A large job does harm by growing a third, while its small helper grows manyfold."""
    active, steady = host.bursts(host.onset), host.noisy(12, 0.02)
    antagonist = host.add([cpus * (1 + on / 3) for cpus, on in zip(steady, active)], 20)
    host.slow(host.services[0], active, 0.5)
    host.blame(host.services[0], antagonist)
    host.add([0.01 + on for on in active], 10)


def outside_swelling(host: Host) -> None:
    """The same, but the large job is in no container."""
    swelling(host)
    host.containers[-2].listed = False
    host.truth.clear()


def large_fellow(host: Host) -> None:
    """A large service that used to fit the cache gains more misses than the antagonist has."""
    active = host.bursts(host.onset)
    antagonist = host.add([0.01 + 2 * on for on in active], 20)
    fellow = host.add(host.drift(16), 0.5)
    host.slow(host.services[0], active, 0.5)
    host.slow(fellow, active, 0.5)
    fellow.mpki = [mpki * (1 + 4 * on) for mpki, on in zip(fellow.mpki, active)]
    host.blame(host.services[0], antagonist)
    host.blame(fellow, antagonist)


def medley(host: Host) -> None:
    """Four services suffer, five minutes apart: from a hog, a thrasher, a quota and a phase."""
    first = host.onset
    for scenario in cpu_hog, strong, own_quota, own_phase:
        scenario(host)
        host.services.append(host.services.pop(0))
        host.onset += 300 // host.step_s
    host.onset = first


BASIC = [
    strong, mild, faint, sustained, three_victims, two_antagonists, same_start, cpu_hog,
    quiet, own_load, own_quota, pod_quota, outside_load, own_phase,
]
FURTHER = [
    sidecar, newcomer, cron, churn_and_thrasher, phase_and_thrasher, turns_bad, fixed_rate,
    graded, wandering_victim, nested, capped, large_fellow, medley,
    own_sidecar, churn_and_phase, outside_victims, wandering, nested_quota,
    lull, warm_up, phase_and_sidecar, outside_swelling,
]
