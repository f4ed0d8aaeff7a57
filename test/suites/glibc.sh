#!/bin/bash
# glibc's own thread, timer, signal and socket tests, built against the installed C library.
# shellcheck source=lib.sh
. "$(dirname "$0")/lib.sh"
PACKAGES=(glibc-source gcc g++ libc6-dev xz-utils)
JOBS=6 TIMEOUT=90
LINUX=sysdeps/unix/sysv/linux

# Parts of other tests, variants for other ways of linking, and hardening or debugger tests.
NOT_BUILT=('*mod' '*mod[0-9a-f]' '*aux' '*-common' '*-skeleton' '*-static' '*-time64' '*-initializers1*' '*-_res1*'
    '*-execstack*' '*-stackguard*' '*-bz28213' '*-gdb-*' '*-audit-*' '*-compat-*')
EXCLUDE=(
    rt-tst-timer # a placeholder that always fails
    tst-clock2 # depends on how the threads share the processors
    tst-pthread-timedlock-lockloop # takes longer than the time limit natively
)

# Stand-ins for the private headers of glibc's build. Tests that look inside its structures
# still do not compile, and so are left out.
write_headers() {
    mkdir -p include/elf
    cp src/include/{allocate_once,array_length,dso_handle,intprops,libc-diag,libc-pointer-arith,scratch_buffer}.h \
        src/sysdeps/generic/tst-stack-align.h src/$LINUX/tst-skeleton-{,thread-}affinity.c include
    touch include/{atomic,config,descr,internal-signals,pthreaddef,pthreadP,shlib-compat,stackinfo,sysdep,elf/dl-tunables}.h
    cat >include/prelude.h <<'END'
#define _GNU_SOURCE 1
#include <limits.h>
#define TIMEOUTFACTOR 3
#define _STACK_GROWS_DOWN 1
#define DEFAULT_STACK_PERMS 0
#define PF_X 1
#define TCB_ALIGNMENT 64
#define SIGCANCEL 32
#define SIGSETXID 33
#define is_internal_signal(sig) ((sig) == SIGCANCEL || (sig) == SIGSETXID)
#define TEST_COMPAT(...) 0
#define attribute_hidden
#define libc_hidden_proto(name)
#define __set_errno(value) (errno = (value))
#define atomic_load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define atomic_load_relaxed(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define atomic_store_relaxed(p, value) __atomic_store_n(p, value, __ATOMIC_RELAXED)
END
}

build() {
    local file name flags words
    mkdir src obj bin && compile tar xf /usr/src/glibc/glibc-*.tar.xz -C src --strip-components=1 || return
    write_headers
    local cc=(compile gcc -w -O1 -pthread -include "$PWD/include/prelude.h" -I"$PWD/include" -idirafter "$PWD/src"
        -idirafter "$PWD/src/support" -idirafter "$PWD/src/sysdeps/pthread" -idirafter "$PWD/src/nptl")

    # Some files of the support library do not compile outside glibc; no test here needs them.
    for file in src/support/*.c; do
        matches "$file" '*/tst-*' '*/test-*' '*-container.c' '*/links-*' || (cd obj && "${cc[@]}" -fPIC -fexceptions -c "../$file")
    done
    echo 'const char support_objdir_root[] = ".";' | "${cc[@]}" -fPIC -xc -c - -o obj/paths.o
    ar rcs libsupport.a obj/*.o || return
    for file in src/nptl/tst-{stack4,tls3}mod.c src/sysdeps/pthread/tst-{atfork,create,fini,join,tls}*mod*.c; do
        "${cc[@]}" -shared -fPIC "$file" libsupport.a -o "bin/$(basename "$file" .c).so"
    done
    for name in {0..19}-{0..19}; do cp bin/tst-stack4mod.so "bin/tst-stack4mod-$name.so"; done

    for file in src/{nptl,sysdeps/pthread,rt,signal,socket}/tst-*.c* \
        "src/$LINUX"/tst-{epoll,gettid,gettid-kill,ppoll,scm_rights,sigtimedwait,tgkill,timerfd}.c; do
        name=$(basename "${file%.*}")
        matches "$name" "${NOT_BUILT[@]}" && continue
        flags=$(sed -n "s/^CFLAGS-$name\.c += \(-f.*\)/\1/p" src/{nptl,sysdeps/pthread}/Makefile)
        case $file in
        */tst-cleanup4.c | */tst-cleanupx4.c) flags+=" ${file%.c}aux.c" ;;
        */tst-fini1.c) flags+=" -Lbin -l:tst-fini1mod.so" ;;
        */tst-minsigstksz*) flags+=" -Wl,-z,now" ;;
        */rt/*) name=rt-$name ;;
        *.cc) flags+=" -lstdc++" ;;
        esac
        read -rd '' -a words <<<"$flags"
        "${cc[@]}" "$file" "${words[@]}" libsupport.a -lm -rdynamic -Wl,--disable-new-dtags,-rpath,\$ORIGIN \
            -o "bin/$name" && echo "$name"
    done
    rm -r src obj
}

run_case() {
    local program=$CACHE/bin/$1 args=()
    touch Makefile # the cancellation tests open a file of this name
    case $1 in
    tst-cancel7 | tst-cancelx7) args=(--command "exec $program") ;;
    tst-oddstacklimit) args=(--command "$CACHE/bin/tst-basic1") ;;
    tst-exec4) args=("$program") ;;
    rt-tst-mqueue7) args=(-- "$program") ;;
    tst-umask1) args=("$PWD/file") ;;
    esac
    under_test "$program" "${args[@]}"
}

suite_main "$@"
