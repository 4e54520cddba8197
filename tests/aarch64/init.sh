#!/bin/bash
# The first process of the guest that scripts/test-aarch64 boots. The project's files are in /mnt.
# shellcheck disable=SC2154
export PATH=/opt/gyre/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 TEST_PREFIX=/opt/gyre
# shellcheck source=/dev/null
source /mnt/job

mkdir -p /dev/pts /dev/shm /opt/gyre "$root"
mount -t proc none /proc
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
mount -t devpts -o ptmxmode=666 none /dev/pts
mount -t tmpfs none /dev/shm
mount --bind /mnt "$root"
ln -s /proc/self/fd /dev/fd
ln -s /proc/self/fd/0 /dev/stdin
ln -s /proc/self/fd/1 /dev/stdout
ln -s /proc/self/fd/2 /dev/stderr
ln -s /usr/lib/jvm/default-java/bin/java{,c} /usr/bin
ldconfig
python3 -c 'import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))' # loopback up
tar xf /mnt/archive.tar.gz --strip-components=1 -C /opt/gyre

uname -srm
# The emulator translates code again for each address that it is loaded at.
cd "$root" && build=$build guest=$guest guests=$guests setarch --addr-no-randomize bash -c "$command" </dev/null 2>&1 | cat
echo "guest status: ${PIPESTATUS[0]}"
echo o >/proc/sysrq-trigger
sleep 10
