/* The names of container images. */
#pragma once

#include "fs/spec/keys.h"

bool image_uses_apptainer(const Spec *spec);

/* Whether `name` is a file on the cluster rather than an image in a registry. */
bool image_is_file(const char *name);

/* The spec's image as its runtime takes it; a file stays as written. NULL if it is malformed. */
char *image_reference(const Spec *spec, char **error);

/* A file name for the import of `reference` that no other image has. */
char *image_cache_name(const char *reference);
