/* SPDX-License-Identifier: MIT */
/* /metrics over HTTP, on the caller's thread, with a limit on everything that a client controls. */
#pragma once

#include "cli/serve/config.h"

struct http;

/* Called for each scrape. It may call http_publish, and must have by the end of the first. */
typedef void http_refresher(void *context);

/* Takes over the socket. No request is read before http_run. */
int http_open(struct http **http, int listener, const struct serve_config *config,
              http_refresher *refresh, void *context);
/* Accepts NULL. */
void http_close(struct http *http);

/* Call http_run when this is readable, and at the deadline. */
int http_fd(const struct http *http);
uint64_t http_deadline_ns(const struct http *http, uint64_t now_ns);
void http_run(struct http *http);

/*
 * Takes the page's memory, and sends it to every scrape until the next. NULL only lets the last one
 * go, so that its memory can hold the next.
 */
void http_publish(struct http *http, struct buffer *page);

/* The server's own metrics. */
void http_put_counts(const struct http *http, struct buffer *out);
