/* SPDX-License-Identifier: MIT */
#include "cli/serve/http.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/optional.h"
#include "cli/serve/series_table.h"

#define MOST_CONNECTIONS 64
#define MOST_FROM_ONE_ADDRESS 16
#define CONNECTION_BYTES 16384 /* for a request's line and headers */
/* Addresses whose rate is known. One that is displaced starts afresh. */
#define MOST_CLIENTS 256

#define PLAIN_TEXT "text/plain; charset=utf-8"

/* clang-format off */
#define MHD_FUNCTIONS(F) \
	F(MHD_add_response_header) \
	F(MHD_create_response_from_buffer) \
	F(MHD_destroy_response) \
	F(MHD_get_connection_info) \
	F(MHD_get_daemon_info) \
	F(MHD_get_timeout) \
	F(MHD_lookup_connection_value) \
	F(MHD_queue_response) \
	F(MHD_run) \
	F(MHD_start_daemon) \
	F(MHD_stop_daemon)
/* clang-format on */

static UPMU_OPTIONAL_TABLE(MHD_FUNCTIONS) mhd;

enum reply {
	REPLY_METRICS,
	REPLY_INDEX,
	REPLY_NOT_FOUND,
	REPLY_BAD_METHOD,
	REPLY_HAS_BODY,
	REPLY_TOO_OFTEN,
	REPLY_COUNT,
};

static const struct {
	unsigned status;
	char header[16];
	char value[16];
	char text[112];
} replies[REPLY_COUNT] = {
	[REPLY_METRICS] = {200, "", "", ""},
	[REPLY_INDEX] = {200, "", "", "This is upmu serve. The metrics are at /metrics.\n"},
	[REPLY_NOT_FOUND] = {404, "", "", "There is no such page. The metrics are at /metrics.\n"},
	[REPLY_BAD_METHOD] = {405, "Allow", "GET, HEAD", "Only GET and HEAD are served.\n"},
	[REPLY_HAS_BODY] = {413, "", "", "A request may have no body.\n"},
	[REPLY_TOO_OFTEN] = {429, "Retry-After", "1",
                             "This address has made too many requests in this second. Scrape less "
                             "often, or raise --max-rate.\n"},
};

struct connection {
	int fd;
	bool is_open;
	uint64_t deadline_ns;
};

struct client {
	struct in6_addr address;
	uint64_t second;
	long requests; /* in that second */
};

struct http {
	const struct serve_config *config;
	http_refresher *refresh;
	void *context;
	struct MHD_Daemon *daemon;
	struct MHD_Response *responses[REPLY_COUNT];
	struct connection connections[MOST_CONNECTIONS];
	struct client clients[MOST_CLIENTS];
	uint64_t counts[REPLY_COUNT];
	bool has_room_again;
};

/* libmicrohttpd's own timeout starts again with each byte, so a trickle would never meet it. */
static void set_deadline(const struct http *http, struct MHD_Connection *connection)
{
	struct connection *own =
		mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;

	if (own)
		own->deadline_ns = upmu_now_ns() +
		                   (uint64_t)http->config->timeout_seconds * UPMU_NS_PER_SECOND;
}

static void note_connection(void *context, struct MHD_Connection *connection, void **own,
                            enum MHD_ConnectionNotificationCode change)
{
	struct http *http = context;

	if (change == MHD_CONNECTION_NOTIFY_CLOSED) {
		if (*own)
			((struct connection *)*own)->is_open = false;
		http->has_room_again = true;
		return;
	}
	int fd = mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
	                 ->connect_fd;
	for (size_t i = 0; i < MOST_CONNECTIONS; i++) {
		if (http->connections[i].is_open)
			continue;
		http->connections[i] = (struct connection){.fd = fd, .is_open = true};
		*own = &http->connections[i];
		set_deadline(http, connection);
		return;
	}
	shutdown(fd, SHUT_RDWR);
}

static void note_completion(void *http, struct MHD_Connection *connection, void **request,
                            enum MHD_RequestTerminationCode ending)
{
	*request = NULL;
	if (ending == MHD_REQUEST_TERMINATED_COMPLETED_OK)
		set_deadline(http, connection);
}

static bool is_too_often(struct http *http, struct MHD_Connection *connection)
{
	const void *peer =
		mhd.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
			->client_addr;
	struct client now = {.second = upmu_now_ns() / UPMU_NS_PER_SECOND};
	size_t hash = 0;

	if (((const struct sockaddr *)peer)->sa_family == AF_INET6)
		now.address = ((const struct sockaddr_in6 *)peer)->sin6_addr;
	else
		now.address.s6_addr32[3] = ((const struct sockaddr_in *)peer)->sin_addr.s_addr;
	for (size_t i = 0; i < sizeof now.address; i++)
		hash = hash * 31 + now.address.s6_addr[i];

	struct client *client = &http->clients[hash % MOST_CLIENTS];
	if (client->second != now.second || !IN6_ARE_ADDR_EQUAL(&client->address, &now.address))
		*client = now;
	return ++client->requests > http->config->most_requests;
}

static bool has_body(struct MHD_Connection *connection)
{
	const char *length =
		mhd.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Content-Length");

	return (length && strcmp(length, "0") != 0) ||
	       mhd.MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Transfer-Encoding");
}

static enum MHD_Result reply(struct http *http, struct MHD_Connection *connection, enum reply which)
{
	http->counts[which]++;
	if (which == REPLY_METRICS)
		http->refresh(http->context);
	set_deadline(http, connection);
	return http->responses[which] ? mhd.MHD_queue_response(connection, replies[which].status,
	                                                       http->responses[which])
	                              : MHD_NO;
}

/* Called after the headers, when a reply closes the connection, and again at the request's end. */
static enum MHD_Result answer(void *http, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_bytes, /* NOLINT(readability-non-const-parameter) */
                              void **request)
{
	(void)version, (void)body, (void)body_bytes;
	if (*request)
		return reply(http, connection,
		             strcmp(path, "/metrics") == 0 ? REPLY_METRICS
		             : strcmp(path, "/") == 0      ? REPLY_INDEX
		                                           : REPLY_NOT_FOUND);
	if (is_too_often(http, connection))
		return reply(http, connection, REPLY_TOO_OFTEN);
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return reply(http, connection, REPLY_BAD_METHOD);
	if (has_body(connection))
		return reply(http, connection, REPLY_HAS_BODY);
	*request = http;
	return MHD_YES;
}

static void prepare_reply(struct http *http, enum reply which)
{
	struct MHD_Response *response = mhd.MHD_create_response_from_buffer(
		strlen(replies[which].text), (void *)replies[which].text, MHD_RESPMEM_PERSISTENT);

	if (response)
		mhd.MHD_add_response_header(response, "Content-Type", PLAIN_TEXT);
	if (response && *replies[which].header)
		mhd.MHD_add_response_header(response, replies[which].header, replies[which].value);
	http->responses[which] = response;
}

int http_open(struct http **http, int listener, const struct serve_config *config,
              http_refresher *refresh, void *context)
{
	*http = NULL;
	if (UPMU_OPTIONAL_LOAD(mhd, MHD_FUNCTIONS, "libmicrohttpd.so.12", "libmicrohttpd12",
	                       "serve HTTP")) {
		close(listener);
		return cli_fail_library(NULL);
	}

	struct http *made = *http = cli_zeroed(1, sizeof *made);
	made->config = config;
	made->refresh = refresh;
	made->context = context;
	for (enum reply which = REPLY_INDEX; which < REPLY_COUNT; which++)
		prepare_reply(made, which);
	/* clang-format off */
	made->daemon = mhd.MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, made,
		MHD_OPTION_LISTEN_SOCKET, listener,
		MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, (unsigned)MOST_FROM_ONE_ADDRESS,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
		MHD_OPTION_NOTIFY_CONNECTION, note_connection, made,
		MHD_OPTION_NOTIFY_COMPLETED, note_completion, made,
		MHD_OPTION_END);
	/* clang-format on */
	if (made->daemon)
		return 0;
	upmu_error_system(errno, "start libmicrohttpd");
	/* It closes the listener after some failures, and nothing has been opened since. */
	close(listener);
	return cli_fail_library(NULL);
}

void http_close(struct http *http)
{
	if (!http)
		return;
	if (http->daemon)
		mhd.MHD_stop_daemon(http->daemon);
	for (size_t i = 0; i < REPLY_COUNT; i++)
		if (http->responses[i])
			mhd.MHD_destroy_response(http->responses[i]);
	free(http);
}

int http_fd(const struct http *http)
{
	return mhd.MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

uint64_t http_deadline_ns(const struct http *http, uint64_t now_ns)
{
	MHD_UNSIGNED_LONG_LONG wait_ms;
	uint64_t earliest = UINT64_MAX;

	if (mhd.MHD_get_timeout(http->daemon, &wait_ms) == MHD_YES)
		earliest = now_ns + wait_ms * UPMU_NS_PER_MS;
	for (size_t i = 0; i < MOST_CONNECTIONS; i++)
		if (http->connections[i].is_open && http->connections[i].deadline_ns < earliest)
			earliest = http->connections[i].deadline_ns;
	return earliest;
}

void http_run(struct http *http)
{
	uint64_t now_ns = upmu_now_ns();

	for (size_t i = 0; i < MOST_CONNECTIONS; i++) {
		struct connection *connection = &http->connections[i];

		if (connection->is_open && connection->deadline_ns <= now_ns) {
			shutdown(connection->fd, SHUT_RDWR);
			connection->deadline_ns = UINT64_MAX;
		}
	}
	http->has_room_again = false;
	mhd.MHD_run(http->daemon);
	/* At its limit it stops watching the listener, and looks again only as a run begins. */
	if (http->has_room_again)
		mhd.MHD_run(http->daemon);
}

void http_publish(struct http *http, struct buffer *page)
{
	struct MHD_Response **response = &http->responses[REPLY_METRICS];

	/* Clients that are still being sent the old one hold it. */
	if (*response)
		mhd.MHD_destroy_response(*response);
	*response = NULL;
	if (!page)
		return;
	*response = mhd.MHD_create_response_from_buffer(page->length, page->data,
	                                                MHD_RESPMEM_MUST_FREE);
	if (!*response || !mhd.MHD_add_response_header(*response, "Content-Type",
	                                               "text/plain; version=0.0.4; charset=utf-8"))
		cli_out_of_memory();
	*page = (struct buffer){0};
}

void http_put_counts(const struct http *http, struct buffer *out)
{
	struct buffer labels = {0};

	put_metric_header(out, "upmu_serve_requests_total", "Requests answered, by HTTP status.");
	for (size_t i = REPLY_INDEX; i < REPLY_COUNT; i++) {
		uint64_t scrapes = i == REPLY_INDEX ? http->counts[REPLY_METRICS] : 0;

		labels.length = 0;
		add_number_label(&labels, "code", replies[i].status);
		put_sample(out, "upmu_serve_requests_total", &labels,
		           (double)(http->counts[i] + scrapes));
	}
	buffer_free(&labels);
}
