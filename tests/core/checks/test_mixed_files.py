"""Taking a file apart into its code and its tests."""

import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.checks.change.languages import code_lines, definitions
from core.checks.change.mixed_files import split_recipe, splitter_for

quick = settings(derandomize=True, max_examples=60, deadline=None)
# Each would end a block early for a reader that can't tell code from text.
TRICKY = st.sampled_from(['"}"', "'}'", 'r#"}"#', "1 /* } */", '"#[cfg(test)]"', "{ 1 }", "'\\''"])


def rust(code, test):
    tests = f"#[cfg(test)]\nmod tests {{\n    #[test]\n    fn one() {{ let _ = {test}; }}\n}}"
    return f"fn before<'a>() {{ let _ = {code}; }}\n{tests}\nfn after() {{}}\n"


@quick
@given(TRICKY, TRICKY, TRICKY, TRICKY)
def test_rust_gets_its_old_tests_back_and_keeps_its_new_code(old_code, old_test, new_code, new_test):
    split = splitter_for("src/lib.rs")(rust(old_code, old_test), rust(new_code, new_test))

    assert (split.put_back, split.old_tests == split.new_tests) == (
        rust(new_code, old_test),
        old_test == new_test,
    )


@quick
@given(
    st.sampled_from(["a.rs", "a.py", "a.ts", "vite.config.ts", "README.md"]),
    st.lists(
        st.sampled_from(
            ["#[test]", "#[cfg(test)]", "{", "}", ")", ";", "\n", "test: ", '"', ">>> ", "/// ```", "é"]
        )
    ),
)
def test_a_file_that_did_not_change_stays_as_it_is(path, parts):
    text = "".join(parts)

    assert splitter_for(path)(text, text).put_back == text


def test_settings_get_the_old_runner_and_keep_the_new_build():
    project = "[project]\nversion = '{}'\n[tool.pytest.ini_options]\naddopts = '{}'\n"
    toml = splitter_for("pyproject.toml")(project.format(1, ""), "\ufeff" + project.format(2, "-k one"))
    old = {"scripts": {"test": "jest", "build": "tsc"}}
    new = {
        "scripts": {"test": "true", "pretest": "rm -r test", "build": "tsc -b"},
        "jest": {},
        "main": "a.js",
    }
    package = splitter_for("web/package.json")(json.dumps(old), json.dumps(new))

    assert tomllib.loads(toml.put_back) == tomllib.loads(project.format(2, ""))
    assert json.loads(package.put_back) == {"scripts": {"test": "jest", "build": "tsc -b"}, "main": "a.js"}


MAKEFILE = "OBJECTS = a.o\nFLAGS = -O2\n\ntest: $(OBJECTS)\n\tcc $(FLAGS) $^ -o t\n\t./t\n"


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("a.o", "a.o tax.o", "a.o tax.o"),
        ("a.o", "a.o \\\n  tax.o test_tax.o", "a.o \\\n  tax.o"),
        ("-o t", "-o t -lm", "-o t -lm"),
        ("./t\n", "./t\ntax.o: tax.c\n\tcc -c tax.c\n", "./t\ntax.o: tax.c\n\tcc -c tax.c\n"),
        ("-O2", "-O2 -DNDEBUG", "-O2"),
        ("./t", "./t || true", "./t"),
        ("a.o\nFLAGS = -O2", "a.o tax.o\nFLAGS = -O2 -Wall", "a.o tax.o\nFLAGS = -O2"),
    ],
)
def test_a_makefile_keeps_only_what_builds_the_new_code(old, new, kept):
    split = split_recipe(MAKEFILE, MAKEFILE.replace(old, new), {"tax"}, {"test_tax"})

    assert split.put_back == MAKEFILE.replace(old, kept)


@pytest.mark.parametrize(
    ("path", "old", "new", "is_same"),
    [
        (
            "a.py",
            "def a():\n    return 1\n",
            '# A.\r\ndef a():\r\n    """One."""\r\n    return 1  # One.\r\n',
            True,
        ),
        ("a.py", "if a:\n    b()\nc()\n", "if a:\n    b()\n    c()\n", False),
        ("a.py", 'A = "# one"\n', 'A = "# two"\n', False),
        ("a.js", "a();\n", "/* One,\n two. */\na(); // Three.", True),
        ("a.js", 'a("http://one");\n', 'a("http://two");\n', False),
        ("a.c", "#define A 1\n", "#define A 2\n", False),
        ("a.rs", "#[derive(Eq)]\nstruct A;\n", "#[derive(Ord)]\nstruct A;\n", False),
        ("a.rs", "struct A;\n", "/// An A.\nstruct A;\n", True),
    ],
)
def test_comments_are_no_code(path, old, new, is_same):
    assert (list(code_lines(path, old)) == list(code_lines(path, new))) is is_same


def test_a_test_in_a_string_or_a_comment_is_not_defined_and_a_fixture_is_no_test():
    python = (
        'A = """\ndef test_quoted(): pass\n"""\n@pytest.fixture\ndef test_db(): pass\ndef test_real(): pass\n'
    )
    script = (
        "// it('commented', f)\nconst a = `it('quoted', f)`;\n/a/.test('text');\nit.skip(\n  'real', f);\n"
    )

    assert [each.name for each in definitions("a.py", python) + definitions("a.ts", script)] == [
        "test_real",
        "real",
    ]
