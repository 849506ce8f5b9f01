#include "fs/spec/image.h"

#include <string.h>

#define REGISTRY "^[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]+)?$"
#define COMPONENT "[a-z0-9]+([._-]+[a-z0-9]+)*"
#define REPOSITORY "^" COMPONENT "(/" COMPONENT ")*(:\\w[\\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$"

bool image_uses_apptainer(const Spec *spec)
{
    return spec->container.runtime && doc_same_key(spec->container.runtime->text, "apptainer");
}

bool image_is_file(const char *name)
{
    bool suffixed = g_str_has_suffix(name, ".sqsh") || g_str_has_suffix(name, ".squashfs") ||
                    g_str_has_suffix(name, ".sif");
    return *name == '/' || *name == '.' || *name == '~' || (suffixed && !strstr(name, "://"));
}

static bool matches(const char *pattern, const char *text)
{
    return strlen(text) < 500 && g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

/* The length of the registry that `name` starts with, or 0: a first part without a dot or colon is a user. */
static size_t registry_length(const char *name)
{
    size_t length = strcspn(name, "#/");
    if (name[length] == '#' || g_str_has_prefix(name, "localhost/"))
        return length;
    return name[length] == '/' && strcspn(name, ".:") < length ? length : 0;
}

/* Enroot before 4.0 misreads NAME@sha256:..., but every release takes the digest in the place of the tag. */
static char *digest_as_tag(const char *repository)
{
    const char *digest = strchr(repository, '@');
    if (!digest)
        return g_strdup(repository);
    return g_strdup_printf("%.*s:%s", (int)strcspn(repository, ":@"), repository, digest + 1);
}

char *image_reference(const Spec *spec, char **error)
{
    const DocNode *node = spec->container.image;
    const char *name = node->text;
    bool apptainer = image_uses_apptainer(spec);
    if (!apptainer && (g_str_has_suffix(name, ".sif") || matches("^(oras|library)://", name)))
        return doc_fail_null(
            node, error, "Pyxis cannot run this image; write `container: {image: ..., runtime: apptainer}`");
    if (image_is_file(name) || matches("^(oras|library)://\\S+$", name))
        return g_strdup(name);

    if (g_str_has_prefix(name, "docker://"))
        name += strlen("docker://");
    size_t length = registry_length(name);
    g_autofree char *registry = g_strndup(name, length);
    const char *repository = length ? name + length + 1 : name;
    if ((length && !matches(REGISTRY, registry)) || !matches(REPOSITORY, repository))
        return doc_fail_null(node, error,
                             "`%.100s` is not an image; write [REGISTRY/]NAME[:TAG] with a lower-case name, "
                             "or the path of an image file",
                             node->text);
    g_autofree char *path = apptainer ? g_strdup(repository) : digest_as_tag(repository);
    /* Docker Hub's short name is not where its registry answers, and it is every runtime's default. */
    if (length == 0 || g_str_equal(registry, "docker.io"))
        return g_strconcat("docker://", path, NULL);
    return g_strconcat("docker://", registry, apptainer ? "/" : "#", path, NULL);
}

char *image_cache_name(const char *reference)
{
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, reference, -1);
    g_autofree char *readable = g_strndup(reference + strlen("docker://"), 80);
    g_strcanon(readable, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".-", '_');
    return g_strdup_printf("%s-%.12s.sqsh", readable, hash);
}
