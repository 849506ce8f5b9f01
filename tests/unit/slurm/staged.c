#include "remote/slurm/staged.h"

#include <criterion/criterion.h>
#include <sys/stat.h>

Test(staged, a_file_may_neither_leave_the_folder_nor_forge_a_claim)
{
    static const char *const paths[] = {"../x",   "/x",       "a/../../x",       "",
                                        "link/x", ".slurmfs", ".slurmfs/claim.1"};
    g_autoptr(GBytes) target = g_bytes_new_static("elsewhere", 9);
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func((GDestroyNotify)staged_file_free);
        g_ptr_array_add(files, staged_file_new("link", S_IFLNK, 0, target));
        g_ptr_array_add(files, staged_file_new(paths[i], S_IFREG | 0600, 0, NULL));
        g_autofree char *refusal = NULL;
        cr_expect_null(staged_pack(files, &(StagedFile){"last", S_IFREG}, &refusal), "%s", paths[i]);
        cr_expect_not_null(refusal);
    }
}

Test(staged, a_row_names_its_staging_folder)
{
    g_autofree char *queued = submit_stage_of("/a b/" STAGE_SCRIPT, NULL);
    g_autofree char *accounted = submit_stage_of(NULL, "sbatch -o /log --parsable /a b/" STAGE_SCRIPT);
    cr_expect_str_eq(queued, "/a b");
    cr_expect_str_eq(accounted, "/a b");
    cr_expect_null(submit_stage_of("/a/job.sh", "sbatch /a/job.sh"));
}
