// Who holds a P, and what becomes of it when its M blocks in the kernel.
#pragma once

#include "sched/sched.h"

void p_attach(struct m *m, struct p *p);
struct p *p_take_free(struct domain *domain);
void p_put_free(struct domain *domain, struct p *p);

// Finds the P, which has no M, another if it needs one. Returns false if it does and none is to be had.
bool p_hand_off(struct domain *domain, struct p *p);

// The M gives up its P, if it has one, on behalf of its G, which is in call number `call` (or -1).
void handoff_now(struct m *m, long call);
// The same before a call that is known to block, unless no other M can be had: then it returns false.
bool handoff_try(struct m *m, long call);

// These bracket a real call. Between them the monitor may take the P, and no kick arrives by accident.
// Afterwards the M has a P again, or else its G is marked ATTEND_PLACE.
void handoff_enter(struct m *m);
void handoff_leave(struct m *m);

bool handoff_is_in_call(const struct m *m);

// For the monitor: takes the P if the M's call_state is still `seen`.
bool handoff_retake(struct m *m, uint64_t seen);
// For the signal handler: the M has answered. It drops its P if that was taken meanwhile.
void handoff_answer(struct m *m);

void handoff_count(struct m *m, struct g *g, struct p *p, long call);

// Gs whose blocking calls await an M, oldest first. `link` belongs to the G's wait record.
struct stall {
    struct link link;
    struct g *g;
    struct domain *domain;
};
void stall_join(struct stall *stall, struct g *g);
bool stall_is_waiting(const struct stall *stall);
void stall_leave(struct stall *stall);
void stall_wake_first(struct domain *domain);
