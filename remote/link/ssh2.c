#include "remote/link/ssh2.h"

struct Ssh2 {
    Failure *failure;
    Ssh2Done done;
    void *data;
    guint source;
};

static gboolean on_decline(void *data)
{
    Ssh2 *ssh2 = data;
    ssh2->source = 0;
    ssh2->done(g_steal_pointer(&ssh2->failure), ssh2->data);
    return G_SOURCE_REMOVE;
}

Ssh2 *ssh2_new(Target *target, Ssh2Done done, void *data)
{
    Ssh2 *ssh2 = g_new(Ssh2, 1);
    *ssh2 = (Ssh2){failure_new(FAILURE_LIBSSH2, target->host, "this build has no libssh2 link"), done, data};
    ssh2->source = g_idle_add(on_decline, ssh2);
    return ssh2;
}

void ssh2_free(Ssh2 *ssh2)
{
    g_clear_handle_id(&ssh2->source, g_source_remove);
    failure_free(ssh2->failure);
    g_free(ssh2);
}

void ssh2_open(Ssh2 *ssh2, const char *command, WireEnds ends)
{
    wire_ends_close(&ends);
}
