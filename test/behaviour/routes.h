// The ways in which a program can come by its first thread.
#pragma once

enum { ROUTES = 8 };

const char *route_name(int row);
// Returns once a thread made by this route has run.
void take_route(int row);

#define EVERY_ROUTE .rows = ROUTES, .row_name = route_name, .threadless = true
