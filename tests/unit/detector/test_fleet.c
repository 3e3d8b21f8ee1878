/* SPDX-License-Identifier: MIT */
/* The reader of the fleet's norms, on files as people and spreadsheets save them. */
#include "lib/detector/fleet.h"
#include "tests/unit/support.h"

#define HEADER "job,cpu_model,mean,deviation\n"
#define MEASURED "job,cpu_model,mean,deviation,measure\n"
#define BOM "\xef\xbb\xbf"
#define NBSP "\xc2\xa0"

static void expect_norm(const char *text, const char *job, const char *cpu_model)
{
	CLEANUP(fleet_freep) struct fleet *fleet = NULL;
	const struct fleet_norm *norm;
	struct problem why;

	expect(fleet_parse(text, strlen(text), &why, &fleet) == 0, "%s: %s", text, why.text);
	norm = fleet_find(fleet, job, cpu_model);
	expect(norm && norm->mean == 1.25 && norm->deviation == 0.5, "%s: another norm", text);
}

static void test_the_file_means_the_same_however_it_was_saved(void **state)
{
	static const char *const texts[] = {
		HEADER "shop/web,Xeon @ 2GHz,1.25,0.5\n",
		HEADER "shop/web,Xeon @ 2GHz,125e-2,.5",
		BOM "job,cpu_model,mean,deviation\r\nshop/web,Xeon @ 2GHz,1.25,0.5\r\n",
		"job,cpu_model,mean,deviation\rshop/web,Xeon @ 2GHz,1.25,0.5\r",
		"job\tcpu_model\tmean\tdeviation\nshop/web\tXeon @ 2GHz\t1.25\t0.5\n",
		"job;cpu_model;mean;deviation\nshop/web;Xeon @ 2GHz;1.25;0.5\n",
		"sep=;\njob;cpu_model;mean;deviation\nshop/web;Xeon @ 2GHz;1,25;0,5\n",
		"\"job\",\"cpu_model\",\"mean\",\"deviation\"\n"
		"\"shop/web\", \"Xeon @ 2GHz\" ,\"1.25\",\"0.5\"\n",
		"# a \"title\n\n" HEADER
		" # why\n,,,\n  shop/web ,\tXeon @ 2GHz , 1.25 , 0.5 ,,\n\n",
		"\"# a comment, as a spreadsheet saves it\",,,\n" HEADER
		"shop/web,Xeon @ 2GHz,1.25,0.5\n",
		"job,cpu_model,mean,deviation # a, b\nshop/web,Xeon @ 2GHz,1.25,0.5\t# it's \"new\"\n",
		"job\tcpu_model\tmean\tdeviation\t# a, b\nshop/web\tXeon @ 2GHz\t1.25\t0.5 #c\n",
		HEADER "'shop/web', 'Xeon @ 2GHz', '1.25', '0.5'\n",
		HEADER "“shop/web”,‘Xeon @ 2GHz’,1.25,0.5\n",
		HEADER "shop/web" NBSP ",Xeon" NBSP "@" NBSP "2GHz," NBSP "1.25,0.5\n",
		"JOB,CPU Model,MEAN,DEVIATION,measured at\nshop/web,XEON @ 2GHZ,1.25,0.5,noon\n",
		"Mean,note,Deviation,CPU_Model,Job\n1.25,,0.5,Xeon @ 2GHz,shop/web\n",
		HEADER "shop/web,Xeon @ 2GHz,1.25,0.5\n" BOM HEADER
		       "shop/web,Xeon @ 2GHz,1.25,0.5\n",
		"job,cpu_model,mean,deviation,samples\nother,m,1,0,9\n"
		"job,cpu_model,mean,samples,deviation\nshop/web,Xeon @ 2GHz,1.25,9,0.5\n",
		"Norms of March\nExported, by hand,,\n\n" HEADER "shop/web,Xeon @ 2GHz,1.25,0.5\n",
		"Norms, all hosts\njob;cpu_model;mean;deviation\nshop/web;Xeon @ 2GHz;1,25;0,5\n",
		"job\tnote\tcpu_model\tmean\tdeviation\nshop/web\t\t\"Xeon @ 2GHz\"\t1.25\t0.5\n",
		HEADER "mean,job,note,deviation,cpu_model\n1.25,shop/web,,0.5,Xeon @ 2GHz\n",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		expect_norm(texts[i], "shop/web", "Xeon @ 2GHz");
}

static void test_any_name_can_be_written(void **state)
{
	expect_norm(HEADER "\"a,\"\"b\"\"; é%09\",\" m \",1.25,0.5\n", "a,\"b\"; é%09", " m ");
	expect_norm(HEADER "\"#1\",m,1.25,0.5\n", "#1", "m");
	expect_norm(HEADER "\"a\"\" #1" NBSP "“b”\",it's#2,1.25,0.5\n", "a\" #1" NBSP "“b”",
		    "it's#2");
	expect_norm(HEADER "job,,1.25,0.5\n", "job", NULL);
}

static void test_every_kind_of_quote_protects_a_name(void **state)
{
	static const char *const cases[][2] = {
		{ "'a #1'", "a #1" },
		{ "“a #1”", "a #1" },
		{ "‘a, b’", "a, b" },
		{ "'bob''s'", "bob's" },
		{ "\"'a'\"", "'a'" },
		{ "'\"a\"'", "\"a\"" },
		{ "'a" NBSP "b'", "a" NBSP "b" },

		{ "bob's", "bob's" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		expect_norm(textf(HEADER "%s,'m',1.25,0.5\n", cases[i][0]).text, cases[i][1], "m");
		expect_norm(textf("mean,deviation,cpu_model,job\n1.25,0.5,m, %s # it's new\n",
				  cases[i][0])
				    .text,
			    cases[i][1], "m");
	}
}

static void test_a_norm_is_for_one_job_on_one_model(void **state)
{
	static const char text[] = HEADER "b,new,3,0\na,old,2,0\na,new,1,0\nnot to be read";
	CLEANUP(fleet_freep) struct fleet *fleet = NULL;
	CLEANUP(fleet_freep) struct fleet *empty = NULL;
	struct problem why;

	assert_ok(fleet_parse(text, strrchr(text, '\n') - text, &why, &fleet));
	assert_true(fleet_find(fleet, "a", "new")->mean == 1);
	assert_true(fleet_find(fleet, "a", "old")->mean == 2);
	assert_true(fleet_find(fleet, "b", "new")->mean == 3);
	assert_null(fleet_find(fleet, "b", "old"));
	assert_null(fleet_find(fleet, "a", NULL));
	assert_null(fleet_find(fleet, NULL, "new"));
	assert_null(fleet_find(NULL, "a", "new"));

	assert_ok(fleet_parse(HEADER, strlen(HEADER), &why, &empty));
	assert_null(fleet_find(empty, "a", "new"));
}

static void test_norms_are_of_cpi_unless_the_file_says_otherwise(void **state)
{
	static const char *const cases[][2] = {
		{ HEADER, "cycles/instructions" },
		{ HEADER "a,m,1,0\n", "cycles/instructions" },
		{ MEASURED "a,m,1,0\nb,m,1,0,cycles/instructions\n", "cycles/instructions" },
		{ MEASURED "a,m,1,0,x/y\n" MEASURED "b,m,1,0,X/Y\n", "x/y" },
		{ MEASURED "a,m,1,0\nb,m,1,0,cpu-cycles/instructions\n", "cycles/instructions" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(fleet_freep) struct fleet *fleet = NULL;
		struct problem why;

		assert_ok(fleet_parse(cases[i][0], strlen(cases[i][0]), &why, &fleet));
		expect_text(cases[i][0], fleet_measure(fleet), cases[i][1]);
	}
}

static void test_a_fault_is_named_with_its_line(void **state)
{
	static const struct {
		const char *text, *why;
	} cases[] = {
		{ "", "it is empty" },
		{ "a,m,1,0\n", "line 1: the header needs one column \"job\"" },
		{ "#\njob,cpu_model,mean,mean,deviation\n",
		  "line 2: the header needs one column \"mean\"" },
		{ HEADER "\r\na,m,1\r\n", "line 3: the deviation is \"\"" },
		{ "job,cpu_model,mean,deviation,note\na,m,1,0\n" MEASURED "b,m,1,0,x/y\n",
		  "line 4: the norms before it are of cycles/instructions" },
		{ HEADER "a,m,0,0\n", "line 2: the mean is \"0\", not a number above 0" },
		{ HEADER "a,m,NaN,0\n", "the mean is \"NaN\"" },
		{ HEADER "a,m,1,-1\n", "the deviation is \"-1\"" },
		{ HEADER "a,m,\"1,25\",0\n", "the mean is \"1,25\"" },
		{ HEADER "a,m,1,25,0,5\n", "6 columns, but the header has 4" },
		{ HEADER ",m,1,0\n", "the job is empty" },
		{ HEADER "caf\xe9,m,1,0\n", "\"caf%E9\" is not printable UTF-8" },
		{ HEADER "\"a,m,1,0\n", "line 2: a quote is not closed" },
		{ HEADER "'web,m,1,0\n", "line 2: a quote is not closed" },
		{ HEADER "“web,m,1,0\n", "line 2: a quote is not closed" },
		{ HEADER "a 'b #1',m,1,0\n", "a cell with a quote in it is not quoted" },
		{ HEADER "'a'b,m,1,0\n", "text follows a closing quote" },
		{ HEADER "\"a\"b,m,1,0\n", "text follows a closing quote" },
		{ HEADER "a,m,1,0\nb,m,1,0\na,m,2,0\n", "line 4: line 2 has another norm" },
		{ HEADER "a,m,1,0\njob,deviation,mean\n",
		  "line 3: the header needs one column \"cpu_model\"" },
		{ MEASURED "a,m,1,0,CPI\n", "line 2: the measure is not two events" },
		{ MEASURED "a,m,1,0,x/y\nb,m,1,0\n", "line 3: the norms before it are of x/y" },
		{ "Norms\nweb,1\n", "lacks the header" },
		{ "a,m,1,0\n" HEADER, "line 1: the header needs" },
		{ "job,mean\n", "line 1: the header needs one column \"cpu_model\"" },
		{ "jbo,cpu_model,mean,deviation\n",
		  "line 1: unknown column \"jbo\"; did you mean \"job\"?" },
		{ "job,model,mean,deviation\n", "did you mean \"cpu_model\"?" },
		{ "job,cpu_model,mean,deviation,mesure\n", "did you mean \"measure\"?" },
	};
	CLEANUP(freep) char *huge = calloc(1, FLEET_MAX_MIB * BIT(20) + 1);
	struct fleet *fleet = NULL;
	struct problem why;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		expect_int(cases[i].text,
			   fleet_parse(cases[i].text, strlen(cases[i].text), &why, &fleet),
			   -EBADMSG);
		expect_contains(why.text, cases[i].why);
	}
	expect_int("UTF-16", fleet_parse("\xff\xfej\0o\0b\0", 8, &why, &fleet), -EBADMSG);
	expect_contains(why.text, "save it as CSV in UTF-8");
	expect_int("huge", fleet_parse(huge, FLEET_MAX_MIB * BIT(20) + 1, &why, &fleet), -E2BIG);
	assert_null(fleet);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_file_means_the_same_however_it_was_saved),
		cmocka_unit_test(test_any_name_can_be_written),
		cmocka_unit_test(test_every_kind_of_quote_protects_a_name),
		cmocka_unit_test(test_a_norm_is_for_one_job_on_one_model),
		cmocka_unit_test(test_norms_are_of_cpi_unless_the_file_says_otherwise),
		cmocka_unit_test(test_a_fault_is_named_with_its_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
