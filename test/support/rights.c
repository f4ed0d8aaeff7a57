// Reads and narrows what the process may do: its user, capabilities, limits and system calls.
#include "test/support/support.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

bool is_root(void) {
    return geteuid() == 0;
}

bool has_capability(int capability) {
    struct __user_cap_data_struct sets[2];
    OK(syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets));
    return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

rlim_t set_limit(int resource, rlim_t value) {
    struct rlimit old;
    OK(getrlimit(resource, &old));
    OK(setrlimit(resource, &(struct rlimit){value, old.rlim_max}));
    return old.rlim_cur;
}

void deny_call_if(int number, int index, unsigned mask, unsigned value, int error) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + index * sizeof(long)),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(code), code}));
}

void deny_call(int number, int error) {
    deny_call_if(number, 0, 0, 0, error);
}
