// Kernel threads: starting, resting, interrupting and retiring them.
#pragma once

#include "sched/sched.h"

enum { M_SIGNAL_STACK_BYTES = 64 << 10, M_STACK_BYTES = 320 << 10 };

// A record with its stacks and no thread, or NULL.
struct m *m_alloc(void);
void m_release(struct m *m);
// Gives back the stacks of dead Ms. Returns whether any were still in use.
bool m_sweep(void);

// Makes the calling thread the only M, at activation and after fork.
void m_adopt_leader(struct m *m);
struct m *m_leader(void);

// Each of these clones the caller, which must be in the domain.
bool m_start_monitor(struct domain *domain);
// `sharing` holds the CLONE_FS, CLONE_FILES and CLONE_SYSVSEM that the G was created with.
bool m_start_for_g(struct g *g, unsigned long sharing);

// Gives the P to a spare M, or to a new one if the caller is in the domain.
bool m_start_for_p(struct domain *domain, struct p *p, bool spinning);

// Waits without a P. Returns when the M has been given one, or a guest. A surplus M never returns.
void m_rest(struct m *m);
_Noreturn void m_exit(struct m *m, int status);

void m_set_domain(struct m *m, struct domain *domain);

// Sends Weft's SIGURG, unless the M is in a call for its G and `interrupt_call` is false.
void m_kick(struct m *m, bool interrupt_call);

// Sleeps while `*word` is `expected`: until woken, interrupted, or `deadline` on the chosen clock.
void m_sleep(struct m *m, _Atomic unsigned *word, unsigned expected, int64_t deadline, bool realtime);
void m_wake_sleeper(_Atomic unsigned *word);

// From Linux 6.12, a kernel thread with a shorter slice than the running one displaces it as soon as it
// wakes. 0 restores the default.
void m_set_kernel_slice(int64_t slice);

static inline void *m_signal_stack(const struct m *m) {
    return (char *)m->stack_top - M_STACK_BYTES - M_SIGNAL_STACK_BYTES;
}

static inline void m_set_role(struct m *m, enum weft_m_role role) {
    store_relaxed(&m->pub.role, role);
}

// Returns the mask that was in force. Bit n - 1 stands for signal n.
static inline uint64_t m_set_real_mask(uint64_t mask) {
    enum { SET_MASK = 2 };
    uint64_t old = 0;
    sys(SYS_rt_sigprocmask, SET_MASK, &mask, &old, sizeof mask);
    return old;
}
