# SPDX-License-Identifier: MIT
"""cgperf incidents --follow, when a daemon that goes on running sends it off."""
from test_incidents import follow, incident, report, staged  # noqa: F401 (fixtures)


def test_falling_behind_is_not_taken_for_a_stop(staged, report, follow, connect, pb):  # noqa: F811
    daemon = staged("--log-level", "error")
    report(incident("goes"))
    follower = follow(daemon)
    assert follower.next()["id"] == "goes"

    report(incident("goes", "CLOSED"), *(incident(str(i), "CLOSED") for i in range(1000)))
    *_, last = (follower.next() for _ in range(1001))
    assert last == incident("goes", "CLOSED", last["time_ns"])
    report(incident("next", "CLOSED"))
    assert follower.next()["id"] == "next"

    # It is evicted for other followers, asks again, and has heard the whole list before.
    for _ in range(256):
        connect(daemon).send(pb.Request(incidents={"follow": True})).receive_bytes()
    report(incident("last"))
    assert follower.next()["id"] == "last"

    rest, notices = follower.finish()
    assert rest == "" and "fell behind, and missed closed incidents" in notices
    assert "to make room" in notices and "lost cgperfd" not in notices
