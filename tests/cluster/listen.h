/* What the door and the relay share. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

static inline long number_parse(const char *text)
{
    char *end = NULL;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > 65535)
        errx(2, "%s is not a number from 0 to 65535", text);
    return value;
}

static inline struct sockaddr_in loopback_address(long port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* Listens on 127.0.0.1, or exits. If *port is 0, a free one is chosen and stored there. */
static inline int loopback_listen(long *port)
{
    struct sockaddr_in address = loopback_address(*port);
    socklen_t length = sizeof address;
    int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) ||
        bind(fd, (struct sockaddr *)&address, length) || listen(fd, SOMAXCONN) ||
        getsockname(fd, (struct sockaddr *)&address, &length))
        err(1, "cannot listen on port %ld", *port);
    *port = ntohs(address.sin_port);
    return fd;
}

/* Tells whoever started the program that it listens, and where. */
static inline void port_announce(long port)
{
    printf("%ld\n", port);
    if (!freopen("/dev/null", "w", stdout))
        err(1, "/dev/null");
}
