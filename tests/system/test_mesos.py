"""What a consumer of Mesos's statistics gets, over HTTP and from the command."""
import importlib
import json
import subprocess
import sys
import time

import pytest
from google.protobuf import json_format
from google.protobuf.internal.decoder import _DecodeVarint

from harness import BUILD, wait_for
from web import Web

N = 50_000
MIB = 1 << 20
UUID = "0b6f3c1e-5d2a-4c7b-9e8f-1a2b3c4d5e6f"
EXECUTOR = f"mesos/{UUID}"
NESTED = f"{EXECUTOR}/mesos/{UUID.replace('0', '1')}"

# The names, numbers, types and required fields are those of Mesos's own schema.
SCHEMA = """
syntax = "proto2";
package mesos.v1;
message FrameworkID { required string value = 1; }
message ExecutorID { required string value = 1; }
message ContainerID { required string value = 1; optional ContainerID parent = 2; }
message PerfStatistics {
  required double timestamp = 1; required double duration = 2;
  optional uint64 cycles = 3; optional uint64 instructions = 6; optional double task_clock = 14;
  optional uint64 page_faults = 15; optional uint64 context_switches = 18;
}
message ResourceStatistics {
  required double timestamp = 1;
  optional uint32 processes = 30; optional uint32 threads = 31;
  optional double cpus_user_time_secs = 2; optional double cpus_system_time_secs = 3;
  optional double cpus_limit = 4;
  optional uint32 cpus_nr_periods = 7; optional uint32 cpus_nr_throttled = 8;
  optional double cpus_throttled_time_secs = 9;
  optional uint64 mem_total_bytes = 36; optional uint64 mem_limit_bytes = 6;
  optional uint64 mem_cache_bytes = 39; optional uint64 mem_rss_bytes = 5;
  optional uint64 mem_swap_bytes = 40;
  optional PerfStatistics perf = 13;
}
message Container {
  optional FrameworkID framework_id = 1; optional ExecutorID executor_id = 2;
  required ContainerID container_id = 4; optional ResourceStatistics resource_statistics = 6;
}
"""


@pytest.fixture(scope="module")
def mesos(tmp_path_factory):
    out = tmp_path_factory.mktemp("mesos")
    (out / "agent.proto").write_text(SCHEMA)
    subprocess.run(["protoc", "--python_out=.", "agent.proto"], cwd=out, check=True)
    sys.path.insert(0, str(out))
    return importlib.import_module("agent_pb2")


@pytest.fixture
def web(start, cgroups, workload, folder):
    """An executor that has taken N page faults, and holds 32 MiB."""
    runs = folder / "agent/slaves/S0/frameworks/marathon/executors/web.1/runs"
    (runs / UUID).mkdir(parents=True)
    cgroups.make_everywhere(EXECUTOR)
    cgroups.make(NESTED)
    limit = cgroups.file(EXECUTOR, "memory", "memory.limit_in_bytes", "memory.max")
    quota = cgroups.file(EXECUTOR, "cpu", "cpu.cfs_quota_us", "cpu.max")
    if not (limit.exists() and quota.exists()):
        pytest.skip("the memory and cpu controllers are not both available")
    limit.write_text(str(512 * MIB))
    quota.write_text("150000")

    started = Web(start, "--events", "faults,task-clock,cs", "--mesos-work-dir", folder / "agent",
                  match=None)
    workload(*cgroups.join_everywhere(EXECUTOR), "faults", N, "spin", 100, "hold", 32,
             "say", "ready", "wait").expect("ready")
    return started


def check(statistics, web):
    """Of the executor, for a window that holds its whole life."""
    ours, perf = web.daemon.one(UUID), statistics.perf
    assert statistics.IsInitialized() and not statistics.HasField("processes")
    assert statistics.timestamp == pytest.approx(time.time(), abs=120)
    assert (statistics.threads, statistics.cpus_limit) == (1, 1.5)
    assert statistics.mem_limit_bytes == 512 * MIB
    assert 31 * MIB < statistics.mem_rss_bytes <= statistics.mem_total_bytes
    assert statistics.cpus_user_time_secs + statistics.cpus_system_time_secs == pytest.approx(
        ours["usage"]["cpu_ns"] / 1e9, rel=0.5)

    assert perf.timestamp == pytest.approx(ours["since_ns"] / 1e9, abs=1)
    assert perf.timestamp + perf.duration == pytest.approx(statistics.timestamp, abs=1e-3)
    assert N <= perf.page_faults == pytest.approx(ours["counters"][0]["total"], rel=0.01)
    assert perf.task_clock == pytest.approx(ours["counters"][1]["total"] / 1e6, rel=0.1)
    assert perf.HasField("context_switches") and not perf.HasField("cycles")


def test_json(web, cgroups, mesos):
    def from_command():
        return web.daemon.cgperf("stat", "--format", "mesos", "--window", "10m").stdout

    wait_for(lambda: "framework_id" in web.get("/containers"))
    for text in (web.get("/monitor/statistics?window=10m"), web.get("/containers?window=10m"),
                 from_command()):
        entries = {entry["container_id"]: entry for entry in json.loads(text)}
        executor, nested = entries[UUID], entries[cgroups.path(NESTED)]
        check(json_format.ParseDict(executor.pop("statistics"), mesos.ResourceStatistics()), web)
        assert executor == {"container_id": UUID, "framework_id": "marathon",
                            "executor_id": "web.1"}
        assert nested["status"]["container_id"]["parent"] == {"value": UUID}


def test_perf_holds_the_window_and_not_the_totals(web):
    def faults_lately():
        entries = {entry["container_id"]: entry for entry in json.loads(web.get("/containers"))}
        return entries[UUID]["statistics"]["perf"]["page_faults"]

    wait_for(lambda: faults_lately() == 0)


def delimited(web, mesos, *arguments):
    data = subprocess.check_output([BUILD / "cgperf", "--socket", web.daemon.socket, "stat",
                                    "--format", "mesos-pb", *arguments])
    messages = {}
    while data:
        size, start = _DecodeVarint(data, 0)
        message = mesos.Container.FromString(data[start:start + size])
        message.DiscardUnknownFields()
        assert message.IsInitialized() and message.ByteSize() == size
        messages[message.container_id.value] = message
        data = data[start + size:]
    return messages


def test_protobuf(web, cgroups, mesos):
    wait_for(lambda: "framework_id" in web.get("/containers"))
    messages = delimited(web, mesos, "--window", "10m")
    executor, nested = messages[UUID], messages[cgroups.path(NESTED)]
    check(executor.resource_statistics, web)
    assert (executor.framework_id.value, executor.executor_id.value) == ("marathon", "web.1")
    assert nested.container_id.parent.value == UUID and not nested.HasField("framework_id")


def test_a_tree_of_processes_comes_from_the_command_and_never_over_http(start, workload, mesos):
    web = Web(start)
    pid = workload("hold", 32, "say", "ready", "wait").expect("ready").process.pid
    statistics = delimited(web, mesos, "--pid", str(pid))[f"pid:{pid}"].resource_statistics
    assert statistics.threads == 1 and statistics.mem_total_bytes > 31 * MIB
    assert not statistics.HasField("perf")
    assert web.get(f"/containers?pids={pid}") == "[]"
