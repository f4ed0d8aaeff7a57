#!/bin/bash
# Runs a shell command as root in a throwaway emulated machine that has only loopback and
# allows 1048576 open files. Exits with the command's status.
# Usage: test/vm.sh COMMAND [FILE...]   (FILEs land in the working directory, with their libraries)
# Settings: VM_KERNEL (6.1 or 6.12), VM_MEMORY (MiB), VM_CPUS, VM_CPU (model), VM_APPEND (kernel
# options), VM_TIMEOUT (s), VM_CACHE.
set -euo pipefail
if (($# == 0)) || [[ $1 == -h || $1 == --help ]]; then
    sed -n '2,6s/^# //p' "$0"
    exit $(($# ? 0 : 2))
fi
cache=${VM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weft/vm}
series=${VM_KERNEL:-6.1}
command=$1
shift

# unpack PACKAGE DIR MEMBER: takes one path out of a Debian package without installing it.
unpack() {
    [ -e "$2/$3" ] && return
    mkdir -p "$2"
    (cd "$2" && apt-get -qq download "$1" && dpkg-deb --fsys-tarfile ./*.deb | tar x "./$3" && rm ./*.deb)
}
newest_kernel() {
    apt-cache search --names-only "^linux-image-${series/./\\.}\.[0-9].*-cloud-amd64\$" |
        cut -d' ' -f1 | sort -V | tail -1 | grep . ||
        { echo "vm.sh: apt knows no Linux $series; run apt-get update, or set VM_KERNEL" >&2 && exit 125; }
}
"$(dirname "$0")/../tools/setup" vm
unpack busybox-static "$cache/busybox" bin/busybox
if [ ! -d "$cache/$series/boot" ]; then
    kernel=$(newest_kernel)
    unpack "$kernel" "$cache/$series" boot
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$root"/{bin,dev,proc,sys,tmp,files}
cp "$cache/busybox/bin/busybox" "$root/bin"
for file; do
    cp "$file" "$root/files"
    { ldd "$file" 2>/dev/null || true; } | { grep -o '/[^ ]*' || true; } | xargs -r cp -L --parents -t "$root"
done
cp -L --parents -t "$root" /lib/x86_64-linux-gnu/libgcc_s.so.1 # pthread_exit loads it
cp -rL --parents -t "$root" /usr/lib/locale/C.utf8
printf '%s\n' "$command" >"$root/command"
cat >"$root/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
ip link set lo up
ulimit -n 1048576
cd /files; sh /command
echo "guest exit status: $?"
poweroff -f
INIT
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet -o -H newc) >"$work/initramfs"

# QEMU 7 takes iretq in a program for an access by the kernel, which SMAP forbids.
timeout "${VM_TIMEOUT:-500}" qemu-system-x86_64 -accel tcg,thread=multi -cpu "${VM_CPU:-max,-smap}" \
    -smp "${VM_CPUS:-2}" -m "${VM_MEMORY:-2048}" -nic none -nodefaults -display none -serial stdio -no-reboot \
    -kernel "$cache/$series"/boot/vmlinuz-* -initrd "$work/initramfs" \
    -append "console=ttyS0 quiet panic=-1 tsc=reliable mitigations=off no5lvl ${VM_APPEND-}" </dev/null |
    sed -u 's/\r//' | tee "$work/log"
exit "$(sed -n 's/^guest exit status: //p' "$work/log" | grep . || echo 125)"
