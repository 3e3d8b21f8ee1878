# SPDX-License-Identifier: MIT
"""GET /incidents."""
import gzip
import json

from test_incidents import incident, listed, report, staged  # noqa: F401 (fixtures)
from web import Web


def test_the_page_has_what_the_command_lists(staged, report):  # noqa: F811
    web = Web(staged)
    assert json.loads(web.get("/incidents")) == []
    assert "/incidents" in web.get("/")

    report(incident("a", victim_name='"],\\'), incident("b"), incident("c"),
           incident("b", "CLOSED"))
    response = web.request("/incidents")
    assert response.headers["Content-Type"] == "application/json"
    assert json.loads(response.data) == listed(web.daemon)
    assert [each["id"] for each in json.loads(response.data)] == ["a", "c", "b"]

    report(*(incident(str(i), "CLOSED") for i in range(1500)))
    response = web.request("/incidents", headers={"Accept-Encoding": "gzip"})
    served = json.loads(gzip.decompress(response.data))
    assert len(served) == 1002 and served == listed(web.daemon)


def test_without_a_detector_there_is_no_empty_list(start):
    response = Web(start, "--detect", "off").request("/incidents")
    assert response.status == 404 and b"detect = on" in response.data
