#include "remote/base/fields.h"

#include <criterion/criterion.h>

typedef struct Sample Sample;
struct Sample {
    int colour, small;
    guint32 id;
    gint64 large;
    bool flag;
    char *text;
    const char *shared;
    GStrv list;
    Sample *inner;
    GPtrArray *children;
};

static const FieldType sample_type;

static const Field sample_fields[] = {
    {FIELD(Sample, colour), FIELD_WORD, .words = (const char *const[]){"red", "green", NULL}},
    {FIELD(Sample, small), FIELD_INT, .unset = -1},
    {FIELD(Sample, id), FIELD_UINT32},
    {FIELD(Sample, large), FIELD_INT64},
    {FIELD(Sample, flag), FIELD_FLAG},
    {FIELD(Sample, text), FIELD_TEXT},
    {FIELD(Sample, shared), FIELD_INTERNED},
    {FIELD(Sample, list), FIELD_LIST},
    {FIELD(Sample, inner), FIELD_OBJECT, .type = &sample_type},
    {FIELD(Sample, children), FIELD_ARRAY, .type = &sample_type},
    {NULL},
};

static void sample_free(void *sample)
{
    fields_clear(sample_fields, sample);
    g_free(sample);
}

static const FieldType sample_type = {sample_free, sample_fields, sizeof(Sample)};

static json_t *parse(const char *text)
{
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    json_t *json = json_loads(quoted, 0, NULL);
    cr_assert_not_null(json);
    return json;
}

Test(fields, every_kind_comes_back_and_what_is_unset_is_left_out)
{
    g_autoptr(json_t) json =
        parse("{'colour': 'green', 'small': 0, 'id': 4294967295, 'large': -5000000000, 'flag': true,"
              "'text': {'base64': '/w=='}, 'shared': '', 'list': ['a', ''], 'inner': {'colour': 'red'},"
              "'children': [{'colour': 'red', 'small': -7}]}");
    Sample *sample = fields_new(&sample_type, json);
    g_autoptr(json_t) again = fields_store(sample_fields, sample);

    cr_expect(json_equal(json, again));
    cr_expect(sample->colour == 1 && sample->id == G_MAXUINT32 && sample->inner->small == -1);
    cr_expect_str_eq(sample->text, "\xff");
    cr_expect(!sample->inner->list[0] && !sample->inner->children->len);
    sample_free(sample);
}

Test(fields, an_unknown_word_fails_its_structure_and_the_one_that_holds_it)
{
    static const char *const texts[] = {"{}", "{'colour': 'blue'}",
                                        "{'colour': 'red', 'inner': {'text': 'a'}}"};

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(json_t) json = parse(texts[i]);
        cr_expect_null(fields_new(&sample_type, json), "%s", texts[i]);
    }
}
