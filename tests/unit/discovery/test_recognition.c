/* SPDX-License-Identifier: MIT */
/* Tests which cgroup paths are recognised as containers, and as what. */
#include "daemon/discovery/recognition.h"

#include "tests/unit/support.h"

#define UUID "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"
#define UUID_ "0a1b2c3d_4e5f_6071_8293_a4b5c6d7e8f9"
#define HEX32 "00112233445566778899aabbccddeeff"

/* Any layout may stand below another, or below a user's manager. */
static const char *const stems[] = {
	"",
	"/user.slice/user-1000.slice/user@1000.service",
	"/system.slice/docker-" ID ".scope",
	"/lxc.payload.outer",
};

/* Looks for the runtimes' files in the current folder. */
static bool recognise(const char *cgroup, struct recognition *ret)
{
	CLEANUP(runtime_folders_done) struct runtime_folders folders = { "." };

	return recognition_from_cgroup(cgroup, &folders, ret);
}

static void check(const char *path, const char *runtime, const char *id)
{
	for (size_t i = 0; i < ARRAY_SIZE(stems); i++) {
		struct text cgroup = textf("%s%s", stems[i], path);
		struct recognition found = {};

		expect_int(cgroup.text, recognise(cgroup.text, &found), runtime != NULL);
		expect_text(cgroup.text, found.runtime, runtime);
		expect_text(cgroup.text, found.id, id);
	}
}

static void test_containers(void **state)
{
	static const char *const cases[][3] = {
		{ "/docker/" ID, "docker", ID },
		{ "/system.slice/docker-" ID ".scope", "docker", ID },
		{ "/kubepods.slice/cri-containerd-" ID ".scope", "containerd", ID },
		{ "/system.slice/nerdctl-" ID ".scope", "containerd", ID },
		{ "/system.slice/containerd.service/a.slice:cri-containerd:" ID, "containerd", ID },
		{ "/kubepods.slice/crio-" ID ".scope", "crio", ID },
		{ "/kubepods/pod" UUID "/crio-" ID, "crio", ID },
		{ "/kubepods/pod" UUID "/" ID, "kubernetes", ID },
		{ "/kubepods/burstable/pod" UUID "/" ID, "kubernetes", ID },
		{ "/kubepods/besteffort/pod" HEX32 "/" ID, "kubernetes", ID },
		{ "/machine.slice/libpod-" ID ".scope", "podman", ID },
		{ "/libpod_parent/libpod-" ID, "podman", ID },
		{ "/system.slice/web.service/libpod-payload-" ID, "podman", ID },
		{ "/mesos/" UUID, "mesos", UUID },
		{ "/mesos/" UUID "/mesos/" UUID, "mesos", UUID },
		{ "/mesos/" UUID "/mesos/check-1/mesos/debug", "mesos", "debug" },
		{ "/lxc.payload.web.1", "lxc", "web.1" },
		{ "/lxc/web", "lxc", "web" },
		{ "/machine.slice/systemd-nspawn@web.service", "machine", "web" },
		{ "/system.slice/systemd-nspawn@web.service", "machine", "web" },
		{ "/machine.slice/machine-qemu\\x2d1\\x2dvm.scope", "machine",
		  "qemu\\x2d1\\x2dvm" },
		{ "/nomad.slice/" UUID ".web.scope", "nomad", UUID ".web" },
		{ "/nomad.slice/share.slice/" UUID ".web.scope", "nomad", UUID ".web" },
		{ "/nomad.slice/reserve.slice/" UUID ".a.b.scope", "nomad", UUID ".a.b" },
		{ "/system.slice/slurmstepd.scope/job_17", "slurm", "17" },
		{ "/system.slice/node1_slurmstepd.scope/job_17", "slurm", "17" },
		{ "/slurm/uid_1000/job_17", "slurm", "17" },
		{ "/slurm_node1/uid_1000/job_18", "slurm", "18" },
		{ "/system.slice/slurmstepd.scope/s5K1KKYAYG5D00", "slurm", "s5K1KKYAYG5D00" },
		{ "/hpc.slice/n_1_slurmstepd.scope/sEKNKTV3WPV500", "slurm", "sEKNKTV3WPV500" },
		{ "/kubepods/burstable/pod" UUID "/kata_" ID, "kubernetes", ID },
		{ "/kubepods-pod" UUID_ ".slice/kata_" ID, "kubernetes", ID },
		{ "/kubepods/pod" UUID "/kata_crio-" ID, "crio", ID },
		{ "/docker/kata_" ID, "docker", ID },
		{ "/kata_overhead/" ID, "kata", ID },
		{ "/system.slice:docker:" ID, "docker", ID },
		{ "/a.slice:crio:" ID, "crio", ID },
		{ "/machine.slice:libpod:" ID, "podman", ID },
		{ "/ecs/" HEX32 "/" ID, "ecs", ID },
		{ "/ecs/cluster/" HEX32 "/" ID, "ecs", ID },
		{ "/system.slice/ssh.service", "systemd", "ssh.service" },
		{ "/system.slice/system-getty.slice/getty@tty1.service", "systemd",
		  "getty@tty1.service" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check(cases[i][0], cases[i][1], cases[i][2]);
}

static void test_not_containers(void **state)
{
	static const char *const cases[] = {
		"/" ID,
		"/docker",
		"/docker/buildkit",
		"/docker/" HEX32,
		"/docker/" ID "0",
		"/docker/" ID "/init",
		"/notdocker/" ID,
		"/xdocker-" ID ".scope",
		"/docker-" ID ".scope.old",
		"/crio-conmon-" ID ".scope",
		"/crio-conmon-" ID,
		"/crio-" ID ".scope/container",
		"/kubepods/burstable",
		"/kubepods/burstable/pod" UUID,
		"/kubepods.slice/kubepods-pod" UUID_ ".slice",
		"/machine.slice/libpod-conmon-" ID ".scope",
		"/machine.slice/libpod-" ID ".scope/container",
		"/libpod_parent/conmon",
		"/mesos/agent",
		"/mesos/" UUID "/leaf",
		"/mesos/" UUID "/mesos",
		"/mesos/" UUID "/mesos/child/leaf",
		"/lxc",
		"/lxc.payload.",
		"/lxc.monitor.web",
		"/lxc/lxc.monitor.web",
		"/machine.slice",
		"/machine.slice/systemd-nspawn@web.service/payload",
		"/machine.slice/systemd-nspawn@web.service/supervisor",
		"/machine.slice/machine-qemu\\x2d1\\x2dvm.scope/libvirt",
		"/nomad.slice/share.slice",
		"/system.slice/slurmstepd.scope",
		"/system.slice/slurmstepd.scope/system",
		"/system.slice/slurmstepd.scope/job_17/step_0",
		"/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_0",
		"/system.slice/slurmstepd.scope/s5K1KKYAYG5D0",
		"/system.slice/slurmstepd.scope/s5K1KKYAYG5D0U",
		"/s5K1KKYAYG5D00",
		"/slurmish/uid_1000/job_17",
		"/kata_overhead",
		"/slurm/uid_1000",
		"/slurm/uid_1000/job_17/step_0/task_0",
		"/job_17",
		"/ecs/cluster/" HEX32,
		"/init.scope",
		"/system.slice",
		"/system.slice/boot.mount",
		"/system.slice/docker.socket",
		"/system.slice/a.service/b.service",
		"/app.slice/editor.service",
	};
	struct recognition found;

	assert_false(recognise("/", &found));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check(cases[i], NULL, "");
}

static void test_containerd_tasks_need_a_bundle(void **state)
{
	struct recognition found;

	check("/default/redis", NULL, "");
	make_folder("run/containerd/io.containerd.runtime.v2.task/default/redis");
	make_folder("run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io/" ID);

	check("/default/redis", "containerd", "redis");
	check("/k8s.io/" ID, "containerd", ID);
	make_folder("run/containerd/io.containerd.runtime.v2.task/system/kubelet");
	make_folder("system/run/containerd/io.containerd.runtime.v2.task/system/apid");
	check("/podruntime/kubelet", "containerd", "kubelet");
	check("/system/apid", "containerd", "apid");
	check("/podruntime/runtime", NULL, "");
	check("/default", NULL, "");
	check("/other/redis", NULL, "");
	assert_false(recognition_from_cgroup("/default/redis", NULL, &found));
	assert_true(recognise("/default/redis", &found));
	assert_string_equal(found.namespace, "default");
}

static void test_pods(void **state)
{
	static const char *const cases[][3] = {
		{ "/kubepods/pod" UUID "/" ID, UUID, "guaranteed" },
		{ "/kubepods/burstable/pod" UUID "/crio-" ID, UUID, "burstable" },
		{ "/kubepods/besteffort/pod" HEX32 "/" ID, HEX32, "besteffort" },
		{ "/kubepods.slice/kubepods-pod" UUID_ ".slice/crio-" ID ".scope", UUID,
		  "guaranteed" },
		{ "/kubepods-besteffort-pod" HEX32 ".slice/docker-" ID ".scope", HEX32,
		  "besteffort" },
		{ "/kubelet.slice/kubelet-kubepods-burstable-pod" UUID_ ".slice/cri-containerd-" ID
		  ".scope",
		  UUID, "burstable" },
		{ "/containerd.service/kubepods-burstable-pod" UUID_ ".slice:cri-containerd:" ID,
		  UUID, "burstable" },
		{ "/site-pods-kubepods-pod" UUID_ ".slice/docker-" ID ".scope", UUID,
		  "guaranteed" },
		{ "/kubepods-kubepods-besteffort-pod" UUID_ ".slice/crio-" ID, UUID, "besteffort" },
		{ "/kubepods/kubepods/burstable/pod" UUID "/" ID, UUID, "burstable" },
		{ "/notkubepods-pod" UUID_ ".slice/crio-" ID, "" },
		{ "/docker/" ID, "" },
		{ "/notkubepods/pod" UUID "/crio-" ID, "" },
		{ "/kubepods/pod" UUID "0/crio-" ID, "" },
		{ "/kubepods/pod0a1b/crio-" ID, "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct recognition found;

		expect(recognition_from_cgroup(cases[i][0], NULL, &found), "%s", cases[i][0]);
		expect_text(cases[i][0], found.pod_uid, cases[i][1]);
		expect_text(cases[i][0], found.qos, cases[i][2]);
	}
}

static void test_where_a_pod_can_have_overhead(void **state)
{
	static const struct {
		const char *cgroup;
		bool can, is_pod;
	} cases[] = {
		{ "/kubepods/burstable/pod" UUID, true, true },
		{ "/a-kubepods-pod" UUID_ ".slice", true, true },
		{ "/kubepods-pod" UUID_ ".slice/crio-conmon-" ID ".scope", true },
		{ "/kubepods/pod" UUID "/a/b", true },
		{ "/system.slice/crio-conmon-" ID ".scope", true },
		{ "/machine.slice/libpod-conmon-" ID ".scope" },
		{ "/kubepods/burstable" },
	};
	struct recognition found;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *cgroup = cases[i].cgroup;

		expect_int(cgroup, recognition_as_pod_overhead(cgroup, &found), cases[i].can);
		expect_int(cgroup, recognition_is_pod(cgroup), cases[i].is_pod);
	}
	assert_false(recognition_is_pod("/kubepods-pod" UUID_ ".slice:cri-containerd:" ID));
}

static void test_what_users_can_name(void **state)
{
	uid_t uid;

	assert_true(
		recognition_find_user("/user.slice/user-7.slice/user.slice/user-0.slice/a", &uid));
	assert_int_equal(uid, 7);
	assert_false(recognition_find_user("/user.slice/a/user.slice/user-0.slice/a", &uid));
	assert_false(recognition_find_user("/user.slice/user-4294967296.slice/a", &uid));
	assert_true(recognition_is_below_user_slice("/user.slice/user-1000.slice"));
	assert_true(recognition_is_below_user_slice("/lxc/web/user.slice/a"));
	assert_false(recognition_is_below_user_slice("/user.slice"));
	assert_false(recognition_is_below_user_slice("/superuser.slice/a"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(test_containers),
		scratch_test(test_not_containers),
		scratch_test(test_containerd_tasks_need_a_bundle),
		scratch_test(test_pods),
		scratch_test(test_where_a_pod_can_have_overhead),
		scratch_test(test_what_users_can_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
