// `weft doctor`.
#include "test/inspect/control.h"

#include <sys/prctl.h>

TEST(a_small_load_passes) {
    EXPECT_IN(RUN(0, "weft doctor --connections 10 -- \"$SUBJECT\""), "subject can be preloaded");
    EXPECT_NOT_IN(out, "fix:");
}

TEST(the_command_is_not_run) {
    RUN(1, "weft doctor --connections 10 -- touch ran; test -e ran");
}

TEST(the_printed_fix_for_open_files_works) {
    EXPECT_IN(RUN(1, "ulimit -Sn 64; weft doctor --connections 100"), "fix: ulimit -Sn 200,");
    RUN(0, "ulimit -Sn 200; weft doctor --connections 100");
    EXPECT_IN(RUN(1, "ulimit -n 64; weft doctor --connections 100"), "LimitNOFILE=200");
}

TEST(a_huge_load_needs_more_ports) {
    EXPECT_IN(RUN(1, "weft doctor --connections 10000000"), "fix: spread outgoing connections");
}

TEST(stacks_need_address_space) {
    EXPECT_IN(RUN(1, "ulimit -s 8192; ulimit -v 500000; weft doctor --connections 100"),
              "fix: ulimit -v unlimited");
    EXPECT_IN(RUN(1, "ulimit -s 8192; ulimit -d 500000; weft doctor --connections 100"),
              "fix: ulimit -d unlimited");
}

TEST(with_limited_address_space_mappings_count) {
    EXPECT_IN(RUN(0, "ulimit -v 4000000000; weft doctor --connections 100000 | grep mappings"),
              "; 205000 wanted");
}

TEST(an_old_kernel_is_named) {
    EXPECT_IN(RUN(1, "setarch --uname-2.6 weft doctor --connections 10"), "fix: boot Linux 5.11");
}

TEST(without_guard_regions_mappings_count) {
    deny_call(SYS_madvise, EINVAL);
    EXPECT_IN(RUN(0, "weft doctor --connections 100000 | grep mappings"), "; 205000 wanted");
}

TEST(a_refusal_of_dispatch_is_found) {
    shell_prepare();
    deny_call(SYS_prctl, EPERM);
    EXPECT_IN(RUN(1, "weft doctor --connections 10"), "Syscall User Dispatch is refused");
}

static bool can_ban_executable_memory(void) {
    return kernel_is_at_least(6, 3);
}

TEST(a_ban_on_executable_memory_is_found, .needs = can_ban_executable_memory) {
    enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 }; // older headers lack these
    OK(prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0));
    EXPECT_IN(RUN(1, "weft doctor --connections 10"), "MemoryDenyWriteExecute=no");
}

TEST(bad_settings_are_found) {
    EXPECT_IN(RUN(1, "GOMAXPROCS=many weft doctor --connections 10"), "fix: unset GOMAXPROCS");
    EXPECT_IN(RUN(0, "WEFT_ONLY=other weft doctor --connections 10 -- true"), "WEFT_ONLY does not name it");
}

TEST(a_command_that_cannot_be_preloaded_is_found) {
    EXPECT_IN(RUN(1, "weft doctor --connections 10 -- /sbin/ldconfig"), "is statically linked");
    EXPECT_IN(RUN(1, "weft doctor --connections 10 -- no-such-command"), "cannot run no-such-command");
}

TEST(the_fix_does_not_depend_on_the_commands_name) {
    EXPECT_IN(RUN(1, "cp /sbin/ldconfig 'all is set'; weft doctor --connections 10 -- './all is set'"),
              "fix: use an x86-64 build");
}

static bool has_cgroup_v2(void) {
    return has_namespaces() && strstr(slurp("/proc/self/cgroup"), "0::/");
}

// `weft probe` reads the same limit: a quarter of 64 MiB, at 16 KiB each, is 1,024 threads.
TEST(a_control_groups_memory_limit_is_heeded, .needs = has_cgroup_v2) {
    EXPECT_IN(RUN(1, "unshare --mount sh -c 'mount -t tmpfs none /sys/fs/cgroup && "
                     "echo 67108864 >/sys/fs/cgroup/memory.max && weft probe threads_count --count 2000 && "
                     "weft doctor --connections 10000'"),
              "the control group allows 64 MiB");
    EXPECT_IN(out, "probes stop at 1,024 threads");
}

// A private mount namespace shows the command other settings without changing the machine's.
TEST(low_settings_get_their_sysctl, .needs = has_namespaces) {
    EXPECT_IN(
        RUN(1,
            "unshare --mount sh -c 'mount -t tmpfs none /proc && mkdir -p /proc/sys/vm /proc/sys/net/core "
            "/proc/sys/net/ipv4 &&"
            " cd /proc && echo 2 >sys/vm/overcommit_memory && echo 128 >sys/net/core/somaxconn &&"
            " echo 5000 5099 >sys/net/ipv4/ip_local_port_range &&"
            " printf \"MemAvailable: 2048 kB\\nCommitLimit: 4096 kB\\nCommitted_AS: 1024 kB\\n\" >meminfo &&"
            " weft doctor --connections 500'"),
        "fix: mount -t proc proc /proc");
    EXPECT_IN(out, "fix: sysctl -w vm.overcommit_memory=0");
    EXPECT_IN(out, "fix: sysctl -w net.core.somaxconn=500");
    EXPECT_IN(out, "fix: sysctl -w net.ipv4.ip_local_port_range='1024 65535'");
    EXPECT_IN(out, "fix: free or add 9 MiB");
}
