/* The command line: which verb is meant, and with what. */
#include "fs/command/say.h"
#include "fs/command/verbs.h"
#include "fs/spec/spec.h"
#include "remote/base/version.h"
#include "remote/link/guest.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

extern const char skill_md[];

static const char help[] =
    "Usage: slurmfs [CLUSTER] MOUNTPOINT [-f] [-d] [-F SSH_CONFIG] [-o OPTION,...]\n"
    "Shows the jobs of a Slurm cluster as folders. Start with: cat MOUNTPOINT/README\n"
    "\n"
    "  slurmfs --all DIR           mount every server of ~/.cluster.yaml at DIR/NAME\n"
    "  slurmfs --check [CLUSTER [MOUNTPOINT]]\n"
    "                              test this computer, the login and the cluster\n"
    "  slurmfs --init CLUSTER      add a server and a starter template to ~/.cluster.yaml\n"
    "  slurmfs --login MOUNTPOINT  give a password or second factor again\n"
    "  slurmfs --schema            print the JSON Schema of spec.yaml\n"
    "  slurmfs --skill             print instructions for a coding agent (SKILL.md)\n"
    "  slurmfs --help | --version\n"
    "  fusermount3 -u MOUNTPOINT   unmount; the jobs keep running\n"
    "\n"
    "CLUSTER is a server of ~/.cluster.yaml, an ssh alias, [USER@]HOST[,HOST...],\n"
    "or `local` for this computer.\n"
    "\n"
    "  -f                  stay in the foreground\n"
    "  -d                  the same, and trace the kernel's requests\n"
    "  -F SSH_CONFIG       use this file as ssh -F does; also -o ssh_config=FILE\n"
    "  -o poll=S           what you read about a live job is at most this old (5)\n"
    "  -o poll_floor=S     the least time between two squeue calls (1)\n"
    "  -o timeout=S        the longest wait for a silent cluster (15)\n"
    "  -o max_sbatch=N     the most sbatch calls at once, where one alone is slow (4)\n"
    "  -o keep=DAYS        how long ended jobs from elsewhere stay in jobs/ (1)\n"
    "  -o link=KIND        auto, libssh2 or openssh (auto)\n"
    "  -o cluster=NAME     one of several Slurm clusters there, as in sbatch -M\n"
    "  -o state=DIR        journal and drafts (~/.local/state/slurmfs/CLUSTER)\n"
    "  -o cache_size=SIZE  the most log bytes kept on this computer (1G)\n"
    "  -o confirm          a save is a dry run until `echo submit > ctl`\n"
    "  -o ro               watch only: submit, change and cancel nothing\n"
    "\n"
    "Each -o option may also stand under a server in ~/.cluster.yaml. See slurmfs(1).\n";

static int print(const char *text)
{
    bool written = fputs(text, stdout) >= 0 && (g_str_has_suffix(text, "\n") || putchar('\n') >= 0);
    return written && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int verb_help(const Arguments *arguments)
{
    return print(help);
}

static int verb_version(const Arguments *arguments)
{
    return print(version_text);
}

static int verb_schema(const Arguments *arguments)
{
    g_autofree char *schema = spec_schema();
    return print(schema);
}

static int verb_skill(const Arguments *arguments)
{
    return print(skill_md);
}

/* For the shells' completions: the configured servers, the aliases of ~/.ssh/config, and `local`. */
static int verb_clusters(const Arguments *arguments)
{
    g_autoptr(Config) config = options_load_config();
    g_auto(GStrv) servers = config ? config_server_names(config) : NULL;
    g_autofree char *path = options_absolute_path("~/.ssh/config");
    g_autofree char *ssh = NULL;
    g_auto(GStrv) lines = g_strsplit(g_file_get_contents(path, &ssh, NULL, NULL) ? ssh : "", "\n", -1);

    for (GStrv server = servers; server && *server; server++)
        say("%s", *server);
    for (GStrv line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit_set(g_strstrip(*line), " \t=", -1);
        if (!words[0] || g_ascii_strcasecmp(words[0], "host") != 0)
            continue;
        for (GStrv alias = words + 1; *alias && **alias != '#'; alias++) {
            if (**alias && !strpbrk(*alias, "*?!"))
                say("%s", *alias);
        }
    }
    return print("local");
}

typedef struct {
    const char *flag;
    int (*run)(const Arguments *arguments);
    guint least, most; /* words */
    const char *usage;
} Verb;

static const Verb mounting = {NULL, verb_mount, 1, 2, "[CLUSTER] MOUNTPOINT"};

static const Verb verbs[] = {
    {"help", verb_help, 0, G_MAXUINT, "--help"},
    {"version", verb_version, 0, G_MAXUINT, "--version"},
    {"schema", verb_schema, 0, 0, "--schema"},
    {"all", verb_all, 1, 1, "--all DIR"},
    {"check", verb_check, 0, 2, "--check [CLUSTER [MOUNTPOINT]]"},
    {"init", verb_init, 1, 1, "--init CLUSTER"},
    {"login", verb_login, 1, 1, "--login MOUNTPOINT"},
    {"skill", verb_skill, 0, 0, "--skill"},
    {"run", verb_run, 2, G_MAXUINT, "--run -- MOUNTPOINT JOB WORD..."},
    {"clusters", verb_clusters, 0, 0, "--clusters"},
    {"forward", verb_forward, 3, G_MAXUINT, "--forward -- PORT NAME COMMAND..."},
};

enum {
    WORD = 1,
    FIRST_VERB = 256,
};

/* Returns the verb; or NULL, having said what is wrong. */
static const Verb *parse(int argc, char **argv, Arguments *arguments)
{
    struct option flags[G_N_ELEMENTS(verbs) + 1] = {0};
    const Verb *verb = &mounting;

    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        flags[i] = (struct option){verbs[i].flag, no_argument, NULL, FIRST_VERB + (int)i};

    for (int flag; (flag = getopt_long(argc, argv, "-:fdF:o:hV", flags, NULL)) != -1;) {
        switch (flag) {
        case WORD:
            g_ptr_array_add(arguments->words, optarg);
            break;
        case 'd':
            arguments->debug = arguments->foreground = true;
            break;
        case 'f':
            arguments->foreground = true;
            break;
        case 'F':
            g_ptr_array_add(arguments->options, g_strconcat("ssh_config=", optarg, NULL));
            break;
        case 'o':
            if (!options_add(arguments, optarg))
                return NULL;
            break;
        case 'h':
        case FIRST_VERB:
            return &verbs[0];
        case 'V':
            return &verbs[1];
        case ':':
            complain("-%c needs a value; see slurmfs --help", optopt);
            return NULL;
        case '?':
            if (optopt > 0 && optopt < FIRST_VERB)
                complain("there is no flag -%c; see slurmfs --help", optopt);
            else
                complain("there is no flag %s; see slurmfs --help", argv[optind - 1]);
            return NULL;
        default:
            if (verb != &mounting) {
                complain("--%s and %s do not go together; run one at a time", verb->flag, argv[optind - 1]);
                return NULL;
            }
            verb = &verbs[flag - FIRST_VERB];
        }
    }
    while (optind < argc)
        g_ptr_array_add(arguments->words, argv[optind++]);
    if (arguments->words->len < verb->least || arguments->words->len > verb->most) {
        complain("usage: slurmfs %s; see slurmfs --help", verb->usage);
        return NULL;
    }
    return verb;
}

/* Otherwise the journal could be opened as descriptor 2, and get the messages. */
static bool fill_standard_descriptors(void)
{
    int fd = 0;

    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    return fd >= 0 && close(fd) == 0;
}

int main(int argc, char **argv)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    g_autoptr(GPtrArray) options = g_ptr_array_new_with_free_func(g_free);
    Arguments arguments = {.words = words, .options = options};

    if (!fill_standard_descriptors()) {
        complain("cannot open /dev/null");
        return EXIT_FAILURE;
    }
    guest_run_if_asked(argc, argv);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);

    const Verb *verb = parse(argc, argv, &arguments);
    return verb ? verb->run(&arguments) : EXIT_USAGE;
}
