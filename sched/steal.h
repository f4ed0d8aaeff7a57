// Work stealing.
#pragma once

#include "sched/sched.h"

// Whether another P holds a G that a thief could take.
bool steal_is_possible(const struct domain *domain, const struct p *thief);

// Visits the other Ps in random order, `passes` times. The last pass also takes an offered `runnext`.
struct g *steal_work(struct m *m, int passes);
