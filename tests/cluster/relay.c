/*
 * relay PORT TARGET ROUND_TRIP_MS COUNTS KB_A_SECOND: a slow network between two loopback ports.
 *
 * Prints its port (PORT 0 picks a free one). The file COUNTS always holds the bytes carried up and down and
 * the number of connections. It is one process, so SIGSTOP silences every connection and SIGKILL cuts them.
 * All connections share one line, which carries KB_A_SECOND each way (0 for any amount) in order of arrival.
 */
#include "listen.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_FLOWS = 256,
    READ_SIZE = 256 * 1024,
    LIMITED_READ_SIZE = 8 * 1024,
    MAX_HELD = 32 * 1024 * 1024
};

/* Bytes on their way. An empty packet is the end of the stream. */
typedef struct Packet {
    struct Packet *next;
    int64_t due;
    size_t length, sent;
    char bytes[];
} Packet;

/* One direction of a connection. Flow i reads its own socket and writes that of flow i ^ 1; even is up. */
typedef struct {
    bool used, read_all, sent_all;
    int fd;
    size_t held;
    Packet *first, *last;
} Flow;

static Flow flows[MAX_FLOWS];
static unsigned long long carried[2], connections;
static int64_t delay_us, kb_a_second, line_free_at[2];
static int counts_fd;

static int64_t clock_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void counts_write(void)
{
    char line[80];
    int length = snprintf(line, sizeof line, "%20llu %20llu %20llu\n", carried[0], carried[1], connections);
    if (pwrite(counts_fd, line, length, 0) != length)
        err(1, "cannot write the counts");
}

static void flow_drop_first(Flow *flow)
{
    Packet *packet = flow->first;
    flow->first = packet->next;
    flow->held -= packet->length;
    free(packet);
}

static void flow_read(int i)
{
    static char buffer[READ_SIZE];
    Flow *flow = &flows[i];
    ssize_t got = read(flow->fd, buffer, kb_a_second ? LIMITED_READ_SIZE : sizeof buffer);
    if (got < 0 && errno == EAGAIN)
        return;

    size_t length = got > 0 ? (size_t)got : 0;
    Packet *packet = malloc(sizeof *packet + length);
    if (!packet)
        err(1, "malloc");
    int64_t now = clock_us(), *free_at = &line_free_at[i & 1];
    *free_at = (*free_at > now ? *free_at : now) + (kb_a_second ? (int64_t)length * 1000 / kb_a_second : 0);
    *packet = (Packet){.due = *free_at + delay_us, .length = length};
    memcpy(packet->bytes, buffer, length);
    *(flow->first ? &flow->last->next : &flow->first) = packet;
    flow->last = packet;
    flow->held += length;
    flow->read_all = length == 0;
    carried[i & 1] += length;
    counts_write();
}

static void flow_write(int i)
{
    Flow *flow = &flows[i];
    int to = flows[i ^ 1].fd;

    while (flow->first && flow->first->due <= clock_us()) {
        Packet *packet = flow->first;
        ssize_t put =
            packet->length ? write(to, packet->bytes + packet->sent, packet->length - packet->sent) : -1;
        if (put < 0 && packet->length && errno == EAGAIN)
            return;
        if (put < 0) {
            shutdown(to, SHUT_WR);
            flow->read_all = flow->sent_all = true;
            while (flow->first)
                flow_drop_first(flow);
            return;
        }
        packet->sent += put;
        if (packet->sent == packet->length)
            flow_drop_first(flow);
    }
}

static void flow_open(int i, int fd)
{
    int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    flows[i] = (Flow){.used = true, .fd = fd};
}

static void connection_open(int listener, long target)
{
    struct sockaddr_in address = loopback_address(target);
    int client = accept(listener, NULL, NULL);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    int i = 0;

    while (i < MAX_FLOWS && flows[i].used)
        i += 2;
    if (client < 0 || server < 0 || i == MAX_FLOWS ||
        connect(server, (struct sockaddr *)&address, sizeof address)) {
        close(client);
        close(server);
        return;
    }
    flow_open(i, client);
    flow_open(i + 1, server);
    connections++;
    counts_write();
}

static void connection_close_if_over(int i)
{
    if (!flows[i].sent_all || !flows[i + 1].sent_all)
        return;
    close(flows[i].fd);
    close(flows[i + 1].fd);
    flows[i] = flows[i + 1] = (Flow){0};
}

/* Says what to wait for on each socket, and returns the microseconds until the next packet is due. */
static int64_t flows_watch(struct pollfd *watched)
{
    int64_t now = clock_us();
    int64_t wait = 60 * 1000000;

    for (int i = 0; i < MAX_FLOWS; i++) {
        const Flow *flow = &flows[i];
        const Packet *incoming = flows[i ^ 1].first;
        short events = flow->used && !flow->read_all && flow->held < MAX_HELD ? POLLIN : 0;
        if (incoming && incoming->due <= now)
            events |= POLLOUT;
        else if (incoming && incoming->due - now < wait)
            wait = incoming->due - now;
        watched[i] = (struct pollfd){.fd = events ? flow->fd : -1, .events = events};
    }
    return wait;
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "usage: relay PORT TARGET ROUND_TRIP_MS COUNTS KB_A_SECOND");
    long port = number_parse(argv[1]);
    long target = number_parse(argv[2]);
    delay_us = number_parse(argv[3]) * 500;
    kb_a_second = number_parse(argv[5]);
    counts_fd = open(argv[4], O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (counts_fd < 0)
        err(1, "%s", argv[4]);
    counts_write();
    signal(SIGPIPE, SIG_IGN);

    struct pollfd watched[MAX_FLOWS + 1];
    watched[MAX_FLOWS] = (struct pollfd){.fd = loopback_listen(&port), .events = POLLIN};
    port_announce(port);
    for (;;) {
        int64_t wait = flows_watch(watched);
        struct timespec timeout = {.tv_sec = wait / 1000000, .tv_nsec = wait % 1000000 * 1000};
        if (ppoll(watched, MAX_FLOWS + 1, &timeout, NULL) < 0)
            continue;
        for (int i = 0; i < MAX_FLOWS; i++) {
            if ((watched[i].events & POLLIN) && (watched[i].revents & ~POLLOUT))
                flow_read(i);
            flow_write(i);
        }
        for (int i = 0; i < MAX_FLOWS; i += 2)
            connection_close_if_over(i);
        if (watched[MAX_FLOWS].revents)
            connection_open(watched[MAX_FLOWS].fd, target);
    }
}
