# SPDX-License-Identifier: MIT
# shellcheck shell=sh
# Runs in the guest of test_image.py, which has put the images and the pods in this folder.
# shellcheck source-path=SCRIPTDIR source=../vm/guest/lib.sh
. ./lib.sh

patience=300
KUBELET=https://127.0.0.1:10250
PODS=/etc/kubernetes/manifests
SOCKET=/run/cgperfd/cgperfd.sock

start_kubelet() {
	mkdir -p $PODS /etc/cni/net.d
	cat >/etc/cni/net.d/10-pods.conflist <<-'END'
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [
		  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
	END
	cat >/etc/containerd/config.toml <<-'END'
		version = 2
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/tenant:1"
		cni.bin_dir = "/usr/lib/cni"
		containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
		containerd.runtimes.runc.options.SystemdCgroup = true
	END
	cat >kubelet.yaml <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		address: 127.0.0.1
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
		cgroupDriver: systemd
		makeIPTablesUtilChains: false
		staticPodPath: $PODS
	END
	ip address add 192.0.2.1/32 dev lo
	systemctl start containerd
	for image in cgperfd tenant; do
		ctr --namespace k8s.io image import $image.tar
	done
	systemd-run --unit kubelet /payload/kubelet --config /payload/kubelet.yaml --node-ip 192.0.2.1
}

kubelet() {
	path=$1
	shift
	curl --silent --fail-with-body --insecure "$@" "$KUBELET$path"
}

# The kubelet runs the command through the runtime, as it does for "kubectl exec".
in_pod() {
	kubelet /run/kube-system/cgperfd-node/cgperfd --request POST --get --data-urlencode "cmd=$*"
}

# logged CONTAINER PATTERN: waits for a line from one of the pod's containers.
logged() {
	await sh -c "grep -q '$2' /var/log/containers/cgperfd-node_kube-system_$1-*"
}

# Prints what a command says as it fails.
refusal() {
	! in_pod "$@"
}

process_of() {
	top=/proc/$(pidof "$1")
	cat "$top/status"
	echo "AppArmor: $(cat "$top/attr/current")"
}

pod_status() {
	kubelet /pods | jq '.items[] | select(.metadata.name == "cgperfd-node") | .status'
}

is_ready() {
	pod_status | jq --exit-status '.containerStatuses | all(.ready)'
}

start_pod() {
	cp "$1.json" $PODS/cgperfd.json
	await test -S $SOCKET
	await is_ready
}

# Waiting is slow to emulate while the tenants spin, so they are stopped meanwhile.
stop_pod() {
	busybox killall -STOP workload
	record log sh -c 'cat /var/log/containers/cgperfd-*'
	rm $PODS/cgperfd.json
	await test ! -S $SOCKET
}

defaults() {
	start_kubelet
	start_pod defaults
	cp web.json hog.json $PODS
	logged cgperfd 'shop/web-node/app is .* because of batch/hog-node/app'
	logged events 'cannot write an Event'

	record why in_pod cgperf why --json web-node
	record status in_pod cgperf status --json
	record profile refusal cgperf profile --seconds 1 hog-node
	record daemon process_of cgperfd
	record sidecar process_of cgperf-events
	record pod pod_status
	stop_pod
}

# With the kernel's own default, where Debian's is 3.
allowed() {
	echo 2 >/proc/sys/kernel/perf_event_paranoid
	start_pod allowed
	busybox killall -CONT workload

	record profile in_pod cgperf profile --seconds 1 --format folded hog-node
	record probe in_pod cgperf probe --json web-node hog-node
	record incidents in_pod cgperf incidents --json --since 1h web-node
	record metrics curl --silent --fail "http://$(pod_status | jq -r .podIP):9464/metrics"
	record daemon process_of cgperfd
	stop_pod
}

podman_alone() {
	systemctl kill --signal KILL kubelet.service kubepods.slice
	echo 3 >/proc/sys/kernel/perf_event_paranoid
	podman load --quiet --input cgperfd.tar
	podman load --quiet --input tenant.tar
	sh podman.sh
	await podman exec cgperfd cgperf status
	for name in web hog; do
		podman run --detach --name $name --network none localhost/tenant:1 /workload spin 6000000
	done
	sleep 2

	record why podman exec cgperfd cgperf why --json --window 3s web
	podman logs cgperfd
}

run_case defaults defaults
run_case allowed allowed
run_case podman podman_alone
