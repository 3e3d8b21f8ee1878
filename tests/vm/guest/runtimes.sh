# SPDX-License-Identifier: MIT
# shellcheck shell=sh source-path=SCRIPTDIR
# runtimes.sh CASE...: starts containers and jobs with real runtimes, beside the installed service.
. ./lib.sh

export HOME=/root

install_it() {
	cp -R stage/. /
	systemd-sysusers
	systemctl daemon-reload
	systemctl start cgperfd.socket cgperfd.service
	busybox insmod modules/overlay.ko
	busybox tar -C /usr/bin -cf /image.tar workload
	echo 127.0.0.1 localhost >/etc/hosts
}

# show NAME...: records all containers, once there are some of these names.
show() {
	for each; do
		await cgperf stat "$each" || :
	done
	snapshot after
}

start_docker() {
	systemd-run -q --collect -u dockerd -p Type=notify -p Delegate=yes \
		dockerd --bridge=none --iptables=false --ip-forward=false "$@"
	docker import /image.tar workload >/dev/null
}

# docker_run NAME IMAGE OPTION...
docker_run() {
	name=$1 image=$2
	shift 2
	docker run -d -i --network=none --name "$name" "$@" "$image" /workload wait >/dev/null
}

stop_docker() {
	docker ps -q | while read -r id; do docker rm -f "$id" >/dev/null; done
	systemctl stop dockerd
}

docker_with_systemd() {
	mkdir -p /etc/docker
	echo '{"data-root": "/srv/docker"}' >/etc/docker/daemon.json
	start_docker
	compose=com.docker.compose
	docker_run shop-web-1 workload --cgroup-parent shop.slice \
		-l $compose.project=shop -l $compose.service=web -l $compose.config-hash=5d41
	docker commit shop-web-1 committed >/dev/null
	docker_run debug committed
	show shop-web-1 debug
	stop_docker
	rm /etc/docker/daemon.json
}

docker_with_cgroupfs() {
	start_docker --data-root /srv/by-flag --exec-opt native.cgroupdriver=cgroupfs
	docker_run nightly workload --cgroup-parent /batch
	show nightly
	stop_docker
}

podman_in_a_service() {
	mkdir -p /etc/containers
	printf '[storage]\ndriver = "vfs"\ngraphroot = "/srv/podman"\nrunroot = "/run/podman-storage"\n' \
		>/etc/containers/storage.conf
	podman import -q /image.tar workload >/dev/null
	systemd-run -q -u shop -p Delegate=yes -p Type=notify -p NotifyAccess=all podman run -d -i \
		--sdnotify=conmon --cgroups=split --network=none --name=web workload /workload wait
	show shop.service//web
	rm /etc/containers/storage.conf
}

as_alice() {
	setpriv --reuid=1000 --regid=1000 --clear-groups \
		env -C / HOME=/home/alice XDG_RUNTIME_DIR=/run/user/1000 "$@"
}

add_alice() {
	echo alice:x:1000:1000::/home/alice:/bin/sh >>/etc/passwd
	echo alice:x:1000: >>/etc/group
	echo alice:100000:65536 | tee /etc/subuid >/etc/subgid
	install -d -o 1000 -g 1000 -m 700 /home/alice

	# This disk has no settings for PAM, which would set the variable.
	mkdir -p /etc/systemd/system/user@.service.d
	printf '[Service]\nPAMName=\nEnvironment=XDG_RUNTIME_DIR=/run/user/%%i\n' \
		>/etc/systemd/system/user@.service.d/no-pam.conf
	systemctl daemon-reload
	systemctl start user@1000.service
	as_alice systemctl --user start dbus
}

rootless_podman() {
	as_alice podman import -q /image.tar workload >/dev/null
	as_alice podman run -d -i --network=none --name=db workload /workload wait >/dev/null
	show alice//db
}

rootless_docker() {
	export DOCKER_HOST=unix:///run/user/1000/docker.sock
	as_alice systemd-run -q --user -u dockerd -p Delegate=yes -p Type=notify -p NotifyAccess=all \
		rootlesskit --copy-up=/etc --copy-up=/run sh -c 'rm -f /run/docker /run/containerd
			exec dockerd --bridge=none --iptables=false --ip-forward=false'
	docker import /image.tar workload >/dev/null
	docker_run cache workload
	show alice//cache
}

slurm() {
	# getaddrinfo() gives Slurm no IPv4 address while 127.0.0.1 is the only one.
	busybox ip address add 127.0.0.2/8 dev lo
	mkdir -p /etc/slurm /var/spool/slurmd
	cat >/etc/slurm/slurm.conf <<-END
		ClusterName=guest
		SlurmctldHost=localhost
		AuthType=auth/none
		CredType=cred/none
		ProctrackType=proctrack/cgroup
		StateSaveLocation=/var/spool
		NodeName=localhost
		PartitionName=all Nodes=ALL Default=YES
	END
	echo CgroupPlugin=autodetect >/etc/slurm/cgroup.conf
	for program in slurmctld slurmd slurmstepd; do
		ln -s $program-wlm /usr/sbin/$program
	done
	systemd-run -q -u controller slurmctld -D
	systemd-run -q -u node -p Delegate=yes slurmd -D -N localhost
	await prints idle sinfo
	record id sbatch --parsable -o /dev/null --wrap 'workload faults 5000; sleep 600'
	id=$(cat /tmp/recorded)
	await busybox pidof sleep
	show "job_$id"
}

run_case install install_it
run_case alice add_alice
for each; do
	run_case "$each" "$each"
done
journalctl -o cat -u cgperfd -u dockerd -u shop -u node -u controller | grep -v 'level=[iw]'
