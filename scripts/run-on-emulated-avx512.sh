#!/usr/bin/env bash
# Runs a test program's real AVX-512 and VNNI machine code on any x86-64 host, by booting Debian's Linux in Bochs as a
# Tiger Lake CPU. (QEMU has no AVX-512.) It takes minutes, so the program runs its sample of cases.
#
# Usage: run-on-emulated-avx512.sh WORK_FOLDER TEST_PROGRAM [ARGUMENT...]
set -euo pipefail

mkdir -p "$1"
program=$(realpath "$2")
cd "$1"
shift 2

if [ ! -f iso/linux ]; then
  mkdir -p iso
  apt-get download -qq "$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')"
  dpkg-deb --fsys-tarfile linux-image-*.deb | tar -xO --wildcards './boot/vmlinuz-*' >linux.part
  mv linux.part iso/linux
  rm linux-image-*.deb
fi

rm -rf root serial.log
mkdir -p root/tmp
cp /bin/busybox root/busybox
cp "$program" root/program
ldd "$program" | grep -o '/[^ ]*' | xargs cp --parents --target-directory root
# Bochs 2.7's VCVTPS2PH rounds ties away from zero, and so fails the tests of ties, even with AVX2.
ties=Attention.AnFp16CacheRoundsToEven:Movement.CastsToAndFromFloat32:Norm.SixteenBitResultsRoundToEvenAndOverflow
cat >root/init <<INIT
#!/busybox sh
GTEST_FILTER=-$ties NYBBLE_TEST_SAMPLE=1 /program ${*@Q}
echo "exit status \$?"
/busybox dmesg | /busybox grep -A1 -e segfault -e traps:
/busybox sleep 1
/busybox poweroff -f
INIT
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >iso/initrd

cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 iso/
# Bochs 2.7 misreports the layout of the XSAVE area, and Linux would then turn AVX off. With FSRM, Linux hangs there.
echo "default linux initrd=initrd console=ttyS0,115200 quiet mitigations=off clearcpuid=pku,xsaves,xsavec,fsrm" >iso/isolinux.cfg
genisoimage -quiet -o boot.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table iso

cat >bochsrc <<'CONFIG'
megs: 512
cpu: model=tigerlake, ips=50000000
display_library: term
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.log
speaker: enabled=0
sound: driver=dummy
log: bochs.log
panic: action=fatal
error: action=ignore
info: action=ignore
CONFIG
echo continue >debugger_commands
# Bochs wants a terminal, and reports powering off as a failure. It draws its screen on a second terminal of its own,
# and would stall once that is full.
: >console.log
TERM=xterm timeout --signal=KILL 3600 script -qfc "bochs -q -f bochsrc -rc debugger_commands" console.log \
  </dev/null >/dev/null &
emulator=$!
until screen=$(grep -ao -m1 'screen "/dev/pts/[0-9]*' console.log | cut -d'"' -f2); do
  kill -0 "$emulator"
  sleep 1
done
stty -F "$screen" raw -echo
cat "$screen" >/dev/null 2>&1 || true
wait "$emulator" || true

cat serial.log
grep -q 'Instruction sets:.* avx512 avx512-vnni' serial.log
grep -q '^exit status 0' serial.log
