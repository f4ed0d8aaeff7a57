// One request and its reply, in either protocol. Nothing here touches a socket.
#pragma once

#include "tools/load/load.h"

#include <http_parser.h>
#include <stdint.h>

struct exchange {
    uint64_t serial; // decides an echo line, so that a reply meant for another request is wrong
    size_t sent, received;
    http_parser parser;
    bool complete, reusable;
};

enum exchange_state {
    EXCHANGE_WAITING,
    EXCHANGE_DONE,
    EXCHANGE_CUT_SHORT,
    EXCHANGE_WRONG,
    EXCHANGE_BAD_STATUS
};

// Chooses the protocol for this process. `plan` must outlive its exchanges.
void exchange_configure(const struct load_plan *plan);

void exchange_begin(struct exchange *exchange, uint64_t serial);

// Writes the next part of the request, from `sent` on, and returns its size: 0 when all has been sent.
size_t exchange_produce(const struct exchange *exchange, char *buffer, size_t room);

// Checks the next part of the reply. A size of 0 is the end of the stream.
enum exchange_state exchange_consume(struct exchange *exchange, const char *data, size_t size);
