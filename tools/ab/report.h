// The forms in which a result is shown.
#pragma once

#include "tools/ab/result.h"

void report_text(const struct result *result, FILE *out);

// One page that needs no other file and runs no script.
void report_html(const struct result *result, FILE *out);

// Whether the metric was ever above zero.
bool report_can_plot(const struct result *result, enum metric metric);

// An <svg> element that stands alone or in a page. It holds no text of the user's.
void report_plot(const struct result *result, enum metric metric, FILE *out);
