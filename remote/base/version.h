#pragma once

/* "slurmfs 1.2.3 (COMMIT)" */
extern const char version_text[];
