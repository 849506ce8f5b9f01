#include "fs/kernel/suspend_linux.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/fuse.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/*
 * A caller that is answered before the freezer has reached it would only ask again. An interrupted call
 * cannot wait for a timer, so the pause is a read of 256 MiB of zeros, which takes ten milliseconds or more.
 */
enum {
    PAUSE_PARTS = 1024,
    PAUSE_PART_SIZE = 256 * 1024,
    SLOTS = 1024,
    STEP_WAIT = 0,
    STEP_PAUSE,
    FIRST_ANSWER,
    STEPS = FIRST_ANSWER + SLOTS,
};

/* The kernel refuses one whose length is 0, as in a free slot. */
typedef struct {
    struct fuse_out_header header;
    struct fuse_write_out written;
} Answer;

struct Suspend {
    aio_context_t context;
    GThread *thread;
    int pipe[2], zeros;
    gint ending;
    /* It goes up after each suspend, and is 0 during one, because the pause reads zeros into it. */
    guint period;
    void (*woken)(void *data);
    void *data;
    int next_slot;
    Answer answers[SLOTS];
    struct iocb steps[STEPS], *list[STEPS]; /* the kernel reads each only when it comes to it */
    struct io_event results[STEPS];
    struct iovec pause[PAUSE_PARTS];
    char scratch[PAUSE_PART_SIZE];
};

static gboolean tell_woken(void *data)
{
    const Suspend *suspend = data;
    suspend->woken(suspend->data);
    return G_SOURCE_REMOVE;
}

static void *await_suspends(void *data)
{
    Suspend *suspend = data;
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (guint period = 2; !g_atomic_int_get(&suspend->ending); period++) {
        long done = syscall(SYS_io_submit, suspend->context, (long)STEPS, suspend->list);
        if (done != STEPS ||
            syscall(SYS_io_getevents, suspend->context, done, done, suspend->results, NULL) != done ||
            suspend->results[STEP_WAIT].res != -EINTR)
            break;
        g_atomic_int_set(&suspend->period, period);
        g_idle_add_full(G_PRIORITY_DEFAULT, tell_woken, suspend, NULL);
    }
    g_atomic_int_set(&suspend->ending, true);
    return NULL;
}

static struct iocb step(int operation, int fd, void *buffer, size_t size)
{
    return (struct iocb){.aio_lio_opcode = operation,
                         .aio_fildes = fd,
                         .aio_buf = GPOINTER_TO_SIZE(buffer),
                         .aio_nbytes = size};
}

Suspend *suspend_new(int fuse_fd, void (*woken)(void *data), void *data)
{
    Suspend *suspend = g_new0(Suspend, 1);

    suspend->period = 1;
    suspend->woken = woken;
    suspend->data = data;
    suspend->pipe[0] = suspend->pipe[1] = -1;
    suspend->zeros = memfd_create("zeros", MFD_CLOEXEC);
    if (ftruncate(suspend->zeros, (off_t)PAUSE_PARTS * PAUSE_PART_SIZE) != 0 ||
        pipe2(suspend->pipe, O_CLOEXEC) != 0 || syscall(SYS_io_setup, STEPS, &suspend->context) != 0) {
        suspend_free(suspend);
        return NULL;
    }
    suspend->pause[0] = (struct iovec){&suspend->period, sizeof suspend->period};
    for (int i = 1; i < PAUSE_PARTS; i++)
        suspend->pause[i] = (struct iovec){suspend->scratch, PAUSE_PART_SIZE};
    suspend->steps[STEP_WAIT] = step(IOCB_CMD_PREAD, suspend->pipe[0], suspend->scratch, 1);
    suspend->steps[STEP_PAUSE] = step(IOCB_CMD_PREADV, suspend->zeros, suspend->pause, PAUSE_PARTS);
    for (int i = 0; i < SLOTS; i++)
        suspend->steps[FIRST_ANSWER + i] =
            step(IOCB_CMD_PWRITE, fuse_fd, &suspend->answers[i], sizeof(Answer));
    for (int i = 0; i < STEPS; i++)
        suspend->list[i] = &suspend->steps[i];
    suspend->thread = g_thread_new("suspend", await_suspends, suspend);
    return suspend;
}

void suspend_free(Suspend *suspend)
{
    if (!suspend)
        return;
    g_atomic_int_set(&suspend->ending, true);
    if (suspend->thread) {
        G_GNUC_UNUSED ssize_t written = write(suspend->pipe[1], "", 1);
        g_thread_join(suspend->thread);
        syscall(SYS_io_destroy, suspend->context);
    }
    while (g_idle_remove_by_data(suspend))
        continue;
    close(suspend->pipe[0]);
    close(suspend->pipe[1]);
    close(suspend->zeros);
    g_free(suspend);
}

LeftAnswer suspend_leave_answer(Suspend *suspend, guint64 request_id, int error)
{
    guint period = suspend && !g_atomic_int_get(&suspend->ending) ? g_atomic_int_get(&suspend->period) : 0;

    for (int tried = 0; period && tried < SLOTS; tried++) {
        int slot = suspend->next_slot = (suspend->next_slot + 1) % SLOTS;
        struct fuse_out_header *header = &suspend->answers[slot].header;
        if (header->len)
            continue;
        guint32 length = error ? sizeof *header : sizeof(Answer);
        header->unique = request_id;
        header->error = error;
        suspend->steps[FIRST_ANSWER + slot].aio_nbytes = length;
        g_atomic_int_set(&header->len, length);
        return (LeftAnswer){slot, period};
    }
    return (LeftAnswer){0};
}

bool suspend_take_back(Suspend *suspend, LeftAnswer *answer)
{
    LeftAnswer left = *answer;

    if (!left.period)
        return false;
    *answer = (LeftAnswer){0};
    g_atomic_int_set(&suspend->answers[left.slot].header.len, 0);
    return (guint)g_atomic_int_get(&suspend->period) != left.period;
}
