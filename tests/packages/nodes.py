# SPDX-License-Identifier: MIT
"""An emulated amd64 machine with a kubelet, containerd and Podman, and static pods for it."""
import tempfile

from hosts import output_of

PACKAGES = ("apparmor", "busybox-static", "containerd", "containernetworking-plugins", "curl",
            "dbus", "iproute2", "iptables", "jq", "kmod", "podman", "systemd-sysv")
# Unpacked, since installing it would build an initrd, which it can do without.
ADD_KERNEL = """
    cd /tmp
    apt-get download $(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p')
    dpkg-deb --fsys-tarfile linux-*.deb | tar -C / --keep-directory-symlink -x
    rm linux-*.deb
    depmod $(ls /lib/modules)
    apt-get clean
"""
UNIT = """
[Unit]
Wants=dbus.service
After=dbus.service

[Service]
Type=oneshot
WorkingDirectory=/payload
ExecStart=sh -c 'sh node.sh 2>&1; systemctl poweroff --force --force'
StandardOutput=tty
"""


def static_pod(name, namespace, spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace},
            "spec": spec}


def static_pod_of(daemon_set):
    """A static pod may not refer to an API server's objects, so a folder holds its token."""
    spec = daemon_set["spec"]["template"]["spec"]
    del spec["serviceAccountName"]
    for volume in spec["volumes"]:
        if volume.pop("projected", None):
            volume["hostPath"] = {"path": "/payload/account"}
    # Nothing listens there, in the pod's own network.
    spec["containers"][1]["env"] += [{"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
                                     {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"}]
    return static_pod("cgperfd", "kube-system", spec)


def make_node(debian):
    debian.apt("install", *PACKAGES)
    debian.run("sh", "-ec", ADD_KERNEL)
    debian.file("/etc/systemd/system/payload.service").write_text(UNIT)
    debian.file("/etc/hostname").write_text("node\n")
    debian.file("/etc/hosts").write_text("127.0.0.1 localhost\n")
    debian.file("/etc/resolv.conf").write_text("")


def boot(top):
    """Runs /payload/node.sh of the root file system in `top`, and returns the console's text."""
    (kernel,) = top.glob("boot/vmlinuz-*")
    with tempfile.NamedTemporaryFile(prefix="cgperf-node-") as disk:
        output_of("/sbin/mke2fs", "-qF", "-text4", "-O^has_journal", "-d", top, disk.name, "8G")
        # With -icount, the guest's clock counts instructions, however busy this machine is.
        return output_of(
            "timeout", "3600", "qemu-system-x86_64", "-M", "q35", "-accel", "tcg", "-m", "2048",
            "-icount", "shift=2,sleep=off", "-nic", "none", "-nodefaults", "-display", "none",
            "-serial", "stdio", "-no-reboot", "-kernel", kernel,
            "-drive", f"if=none,id=root,format=raw,cache=unsafe,file={disk.name}",
            "-device", "nvme,serial=0,drive=root",
            "-append", "console=ttyS0 loglevel=1 panic=-1 root=/dev/nvme0n1 rw rootwait "
                       "mitigations=off systemd.unit=payload.service systemd.show_status=0")
