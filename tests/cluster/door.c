/*
 * door OUTSIDE PORT COMMAND...: the only way into the cluster's private network.
 *
 * Listens on loopback both here and in the network namespace at the path OUTSIDE, prints the port (PORT 0
 * picks a free one), and runs COMMAND here for each connection, as inetd would. No byte passes through it.
 */
#include "listen.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <unistd.h>

static int network_open(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

static void network_enter(int fd)
{
    if (setns(fd, CLONE_NEWNET))
        err(1, "cannot enter a network namespace");
    close(fd);
}

static void connection_serve(int listener, char **command)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    if (fork() == 0) {
        signal(SIGCHLD, SIG_DFL);
        if (dup2(fd, STDIN_FILENO) >= 0 && dup2(fd, STDOUT_FILENO) >= 0)
            execv(command[0], command);
        err(1, "%s", command[0]);
    }
    close(fd);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: door OUTSIDE PORT COMMAND...");
    long port = number_parse(argv[2]);
    int inside = network_open("/proc/self/ns/net");
    struct pollfd listeners[2] = {{.events = POLLIN}, {.events = POLLIN}};

    network_enter(network_open(argv[1]));
    listeners[0].fd = loopback_listen(&port);
    network_enter(inside);
    listeners[1].fd = loopback_listen(&port);
    port_announce(port);

    signal(SIGCHLD, SIG_IGN);
    while (poll(listeners, 2, -1) > 0)
        for (int i = 0; i < 2; i++)
            if (listeners[i].revents)
                connection_serve(listeners[i].fd, argv + 3);
    err(1, "poll");
}
