#include "remote/link/guest.h"

#include "remote/link/wire.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>
#include <unistd.h>

enum {
    EXIT_LOST = 255, /* as ssh's */
    CHUNK = 64 * 1024,
};

static int control = -1;
static WireEnds ends;
static struct termios cooked;
static bool is_raw;

/* Also from a signal handler, and while other threads copy. */
static void leave(int status)
{
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &cooked);
    _exit(status);
}

static void lose(const char *why)
{
    dprintf(STDERR_FILENO, "slurmfs: %s%s\n", why, is_raw ? "\r" : "");
    leave(EXIT_LOST);
}

/* On Linux, errno and ioctl() are safe here. NOLINTBEGIN(bugprone-signal-handler) */
static void on_signal(int number)
{
    int saved = errno;
    struct winsize size;
    if (number != SIGWINCH)
        leave(128 + number);
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        send(control, &size, sizeof size, MSG_DONTWAIT | MSG_NOSIGNAL);
    errno = saved;
}
/* NOLINTEND(bugprone-signal-handler) */

/* Whoever started this may have made a descriptor non-blocking. */
static bool may_repeat(int fd, short events)
{
    return errno == EINTR ||
           (errno == EAGAIN && (poll(&(struct pollfd){fd, events}, 1, -1) > 0 || errno == EINTR));
}

/* Returns false if `to` takes no more. */
static bool copy(int from, int to)
{
    char buffer[CHUNK];
    for (ssize_t count;
         (count = read(from, buffer, sizeof buffer)) > 0 || (count < 0 && may_repeat(from, POLLIN));) {
        for (ssize_t done = 0, written; done < count; done += MAX(written, 0))
            if ((written = write(to, buffer + done, (size_t)(count - done))) < 0 && !may_repeat(to, POLLOUT))
                return false;
    }
    return true;
}

static void *copy_input(void *unused)
{
    copy(STDIN_FILENO, ends.main);
    shutdown(ends.main, SHUT_WR);
    return NULL;
}

static void *copy_errors(void *unused)
{
    if (!copy(ends.side, STDERR_FILENO))
        leave(128 + SIGPIPE);
    return NULL;
}

static bool send_order(const char *path, bool terminal, const char *command)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    GuestOrder order = {.terminal = terminal};
    WireEnds far;

    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    g_strlcpy(order.term, g_getenv("TERM") ? g_getenv("TERM") : "", sizeof order.term);
    ioctl(STDIN_FILENO, TIOCGWINSZ, &order.size);
    control = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (control < 0 || connect(control, (struct sockaddr *)&address, sizeof address) < 0 ||
        wire_pair(&ends, &far) < 0)
        return false;

    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof far)];
    } rights = {
        .header = {.cmsg_len = CMSG_LEN(sizeof far), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &far, sizeof far);
    struct iovec parts[] = {{&order, sizeof order}, {(char *)command, strlen(command)}};
    struct msghdr message = {
        .msg_iov = parts, .msg_iovlen = 2, .msg_control = &rights, .msg_controllen = sizeof rights};
    bool sent = sendmsg(control, &message, MSG_NOSIGNAL) > 0;
    wire_ends_close(&far);
    return sent;
}

/* -1 if the mount has hung up. */
static int receive_byte(void)
{
    guint8 byte;
    return TEMP_FAILURE_RETRY(recv(control, &byte, 1, 0)) == 1 ? byte : -1;
}

static void take_terminal(void)
{
    static const int signals[] = {SIGWINCH, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    struct termios raw = cooked;

    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        signal(signals[i], on_signal);
    cfmakeraw(&raw);
    is_raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

void guest_run_if_asked(int argc, char **argv)
{
    if (argc < 6 || strcmp(argv[1], GUEST_FLAG) != 0)
        return;
    bool terminal = strcmp(argv[3], "-t") == 0 && tcgetattr(STDIN_FILENO, &cooked) == 0;
    int answer = send_order(argv[2], terminal, argv[4]) ? receive_byte() : -1;
    if (answer == GUEST_REFUSED)
        execvp(argv[5], argv + 5);
    if (answer != GUEST_STARTED)
        lose("the mount's connection to the cluster is closed");

    signal(SIGPIPE, SIG_IGN);
    if (terminal)
        take_terminal();
    g_thread_unref(g_thread_new("input", copy_input, NULL));
    GThread *errors = g_thread_new("errors", copy_errors, NULL);
    if (!copy(ends.main, STDOUT_FILENO))
        leave(128 + SIGPIPE);
    g_thread_join(errors);
    int status = receive_byte();
    if (status < 0)
        lose("the mount's connection to the cluster was closed");
    leave(status);
}
