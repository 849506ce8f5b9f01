/* Sends site.sh for --check and --init, and parses its findings. */
#include "remote/slurm/site.h"

#include "remote/slurm/slurm.h"

#include <string.h>

extern const char site_sh[], room_sh[];

enum {
    MOST_TIMEOUTS = 22, /* that site.sh can take, one after another */
    MOST_OUTPUT = 2 << 20,
};

/* In the order of site.sh. */
static const size_t findings[] = {
    offsetof(Site, controller), offsetof(Site, sinfo), offsetof(Site, accounting), offsetof(Site, staging),
    offsetof(Site, rsync),      offsetof(Site, pyxis), offsetof(Site, enroot),     offsetof(Site, apptainer),
    offsetof(Site, accounts),   offsetof(Site, room),  offsetof(Site, scratch),
};

typedef struct {
    void (*done)(Site *site, const char *error, void *data);
    void *data;
} Call;

static void partition_free(void *data)
{
    SitePartition *partition = data;

    g_free(partition->name);
    g_free(partition->time_limit);
    g_free(partition->gres);
    g_free(partition);
}

void site_free(Site *site)
{
    if (!site)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(findings); i++)
        g_free(G_STRUCT_MEMBER(Finding, site, findings[i]).text);
    g_ptr_array_unref(site->partitions);
    g_free(site);
}

const SitePartition *site_partition(const Site *site, const char *name)
{
    for (guint i = 0; i < site->partitions->len; i++) {
        const SitePartition *partition = site->partitions->pdata[i];
        if (g_str_equal(partition->name, name))
            return partition;
    }
    return NULL;
}

/* A partition has a row for each kind of node. */
static void add_row(Site *site, const char *row)
{
    g_auto(GStrv) fields = g_strsplit(row, "|", 4);
    if (g_strv_length(fields) != 4)
        return;
    bool is_default = g_str_has_suffix(fields[0], "*");
    g_autofree char *name = g_strndup(fields[0], strlen(fields[0]) - is_default);
    SitePartition *partition = (SitePartition *)site_partition(site, name);

    if (!partition) {
        partition = g_new0(SitePartition, 1);
        *partition = (SitePartition){.name = g_steal_pointer(&name),
                                     .time_limit = g_strdup(fields[2]),
                                     .is_default = is_default,
                                     .is_up = g_str_equal(fields[1], "up")};
        g_ptr_array_add(site->partitions, partition);
    }
    if (!strstr(fields[3], "gpu:"))
        partition->has_nodes_without_gpus = true;
    else if (!partition->gres)
        partition->gres = g_strdup(fields[3]);
}

static char *next_field(const char **at, const char *end)
{
    const char *start = *at, *stop = start < end ? memchr(start, '\0', (size_t)(end - start)) : NULL;

    if (!stop)
        return NULL;
    *at = stop + 1;
    return g_strdup(start);
}

static Site *parse(GBytes *output)
{
    gsize size = 0;
    const char *at = g_bytes_get_data(output, &size);
    if (!at)
        return NULL;
    const char *end = at + size;
    g_autoptr(Site) site = g_new0(Site, 1);

    site->partitions = g_ptr_array_new_with_free_func(partition_free);
    for (size_t i = 0; i < G_N_ELEMENTS(findings); i++) {
        Finding *finding = G_STRUCT_MEMBER_P(site, findings[i]);
        g_autofree char *status = next_field(&at, end);
        finding->ok = status && g_str_has_prefix(status, "0 ");
        finding->seconds = finding->ok ? g_ascii_strtod(status + 2, NULL) / 1000 : 0;
        finding->text = next_field(&at, end);
        if (!finding->text)
            return NULL;
    }
    g_auto(GStrv) rows = g_strsplit(site->sinfo.ok ? site->sinfo.text : "", "\n", -1);
    for (GStrv row = rows; *row; row++)
        add_row(site, *row);
    return g_steal_pointer(&site);
}

static void answered(const LinkReply *reply, void *data)
{
    g_autofree Call *call = data;
    Site *site = reply->error ? NULL : parse(reply->out);
    const char *cause = *reply->err ? reply->err : "the answer was cut short";

    call->done(site, site ? NULL : cause, call->data);
}

void site_inspect(Link *link, const char *stage_dir, unsigned timeout_ms,
                  void (*done)(Site *site, const char *error, void *data), void *data)
{
    unsigned seconds = (timeout_ms + 999) / 1000;
    g_autofree char *limit = g_strdup_printf("%u", seconds);
    const char *const args[] = {stage_dir, limit, NULL};
    Call *call = g_new(Call, 1);

    *call = (Call){done, data};
    g_autofree char *script = g_strconcat(room_sh, site_sh, NULL);
    LinkRequest request = {.lane = LANE_SLURM,
                           .script = script,
                           .args = args,
                           .timeout_ms = MOST_TIMEOUTS * seconds * 1000,
                           .max_output = MOST_OUTPUT};
    slurm_request(link, &request, answered, call);
}
