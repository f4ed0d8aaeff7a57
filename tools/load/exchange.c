// Writes requests and checks replies. Every byte of an echo is compared; an HTTP reply must be well formed
// and have a status below 400.
#include "tools/load/exchange.h"

#include "tools/text.h"

#include <string.h>
#include <sys/param.h>

static const struct load_plan *plan;
static char *http_request;
static size_t request_size;

void exchange_configure(const struct load_plan *chosen) {
    plan = chosen;
    http_request = text_format("GET %s HTTP/1.1\r\nHost: 127.0.0.1:%ld\r\n%s\r\n", plan->path, plan->port,
                               plan->mode == LOAD_CHURN ? "Connection: close\r\n" : "");
    request_size = plan->protocol == LOAD_ECHO ? (size_t)plan->size : strlen(http_request);
}

void exchange_begin(struct exchange *exchange, uint64_t serial) {
    *exchange = (struct exchange){.serial = serial, .reusable = true};
    http_parser_init(&exchange->parser, HTTP_RESPONSE);
    exchange->parser.data = exchange;
}

// Printable characters from a multiplicative hash, then a newline.
static char line_byte(uint64_t serial, size_t offset) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t mixed = (serial * golden_ratio + offset) * golden_ratio;
    mixed = (mixed ^ (mixed >> 32)) * golden_ratio;
    return (char)(offset + 1 == request_size ? '\n' : '0' + (mixed >> 58));
}

size_t exchange_produce(const struct exchange *exchange, char *buffer, size_t room) {
    size_t size = MIN(room, request_size - exchange->sent);
    if (plan->protocol == LOAD_HTTP) {
        memcpy(buffer, http_request + exchange->sent, size);
        return size;
    }
    for (size_t i = 0; i < size; i++)
        buffer[i] = line_byte(exchange->serial, exchange->sent + i);
    return size;
}

static enum exchange_state consume_echo(struct exchange *exchange, const char *data, size_t size) {
    if (size == 0)
        return EXCHANGE_CUT_SHORT;
    if (size > exchange->sent - exchange->received)
        return EXCHANGE_WRONG;
    for (size_t i = 0; i < size; i++) {
        if (data[i] != line_byte(exchange->serial, exchange->received++))
            return EXCHANGE_WRONG;
    }
    return exchange->received == request_size ? EXCHANGE_DONE : EXCHANGE_WAITING;
}

static int refuse_second_reply(http_parser *parser) {
    const struct exchange *exchange = parser->data;
    return exchange->complete;
}

static int note_reply(http_parser *parser) {
    struct exchange *exchange = parser->data;
    exchange->complete = parser->status_code >= HTTP_STATUS_OK; // 1xx only announces the reply
    exchange->reusable = http_should_keep_alive(parser);
    return 0;
}

static enum exchange_state consume_http(struct exchange *exchange, const char *data, size_t size) {
    static const http_parser_settings callbacks = {.on_message_begin = refuse_second_reply,
                                                   .on_message_complete = note_reply};
    http_parser_execute(&exchange->parser, &callbacks, data, size);
    if (size == 0 && !exchange->complete)
        return EXCHANGE_CUT_SHORT;
    if (HTTP_PARSER_ERRNO(&exchange->parser) != HPE_OK)
        return EXCHANGE_WRONG;
    if (!exchange->complete)
        return EXCHANGE_WAITING;
    return exchange->parser.status_code < HTTP_STATUS_BAD_REQUEST ? EXCHANGE_DONE : EXCHANGE_BAD_STATUS;
}

enum exchange_state exchange_consume(struct exchange *exchange, const char *data, size_t size) {
    return plan->protocol == LOAD_ECHO ? consume_echo(exchange, data, size)
                                       : consume_http(exchange, data, size);
}
