/* Finding out where fusermount3, and rules such as AppArmor's, let this user mount. These calls block. */
#pragma once

/* NULL if a mount on that folder works, else why it does not. */
char *trial_mount(const char *folder);
/* The same for a new folder in `place`, which it removes again. */
char *trial_mount_below(const char *place);
/* A folder below which mounting works, or NULL. */
const char *trial_find_place(void);
