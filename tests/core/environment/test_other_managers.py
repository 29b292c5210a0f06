"""What is inferred for Go, Cargo, Maven, Gradle, Bundler and Composer, and what their files declare."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.environment.inference import infer
from core.environment.machine import Machine, Toolchain
from core.environment.managers import bundler, cargo, composer, go, gradle, java, maven
from core.environment.source import SourceTree
from tests.core.environment.test_other_installs import coordinates, pom
from tests.core.workspace.bench import put

MODULES = (go, cargo, maven, gradle, bundler, composer)


def source(files):
    async def read_bytes(path):
        return files[path].encode()

    return SourceTree(set(files), read_bytes)


class Stocked(Machine):
    """Has these versions of each program, the usual one first."""

    def __init__(self, **stock):
        super().__init__()
        self.stock = {name: ["99.0"] for name in ("go", "cargo", "java", "mvn", "gradle")}
        self.stock |= {name: ["99.0"] for name in ("ruby", "bundle", "php", "composer")} | stock

    async def versions(self, program):
        return [Toolchain(each, Path(f"/{program}/{each}/bin")) for each in self.stock.get(program, [])]

    async def usual(self, program):
        return next(iter(await self.versions(program)), None)


GEMFILE = {"Gemfile": 'gem "rake"\n', "lib/a.rb": ""}
PHP = {"composer.json": "{}", "a.php": ""}
POM = {"pom.xml": "<project/>"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"go.mod": "", "Cargo.toml": "", "Makefile": "test:\n"}, ["go", "cargo"]),
        ({"cli/go.mod": ""}, ["cli-go"]),
        ({"go.mod": "", "api/go.mod": ""}, ["go", "api-go"]),
        ({"go.work": "use ./a\nuse ./b", "a/go.mod": "", "b/go.mod": ""}, ["go"]),
        (POM | {"a/pom.xml": "<project/>", "a/src/test/A.java": "", "build.gradle": ""}, ["maven"]),
        ({"api/pom.xml": "<project/>", "api/src/test/A.java": ""}, ["api-maven"]),
        (
            {"settings.gradle.kts": "", "a/build.gradle": "", "a/gradle.lockfile": "", "a/test/A": ""},
            ["gradle"],
        ),
        ({"android/build.gradle": "", "Gemfile": 'gem "cocoapods"', "composer.json": "{}"}, []),
        (GEMFILE | {"spec/a_spec.rb": "", ".rspec": "", "test/test_helper.rb": ""}, ["rspec"]),
        (GEMFILE | {"test/test_a.rb": "", "Rakefile": "Rake::TestTask.new do |t|\nend"}, ["rake"]),
        (GEMFILE | {"test/test_a.rb": "", "Rakefile": "Rake::TestTask.new(:unit)"}, ["ruby"]),
        (GEMFILE | {"test/a_test.rb": "", "bin/rails": "", "config/application.rb": ""}, ["rails"]),
        (PHP | {"composer.json": '{"require-dev": {"pestphp/pest": "^3"}}'}, ["pest"]),
        (PHP | {"composer.json": '{"scripts": {"test": "php a.php"}}'}, ["composer"]),
    ],
)
async def test_checks_are_inferred_from_a_projects_files(files, expected):
    assert [check.name for check in (await infer(source(files), Stocked())).checks] == expected


@pytest.mark.parametrize(
    "files",
    [
        {"Cargo.toml": '[dependencies]\ntax = { path = "tax" }\n', "Cargo.lock": "version = 3\n"},
        {"Gemfile": '# gem "rails"\n', "lib/a.rb": ""},
        PHP | {"composer.json": '{"require": {"php": ">=8", "ext-json": "*"}}'},
        PHP | {"composer.json": '{"require": {"far/tax": "*"}}', "vendor/autoload.php": ""},
    ],
)
async def test_with_nothing_to_fetch_there_is_no_setup(files):
    inferred = await infer(source(files), Stocked())

    assert (len(inferred.parts), inferred.setup, inferred.problems, inferred.notes) == (1, "", [], [])


async def test_a_go_module_without_dependencies_only_warms_the_build_cache():
    setup = (await infer(source({"go.mod": "module shop\n\ngo 1.19\n"}), Stocked())).setup

    assert "go test -exec true" in setup and "download" not in setup


@pytest.mark.parametrize(
    ("files", "program"),
    [
        *[({"go.mod": ""}, "go"), ({"Cargo.toml": ""}, "cargo"), (POM, "mvn"), (POM, "java")],
        *[({"build.gradle": ""}, "gradle"), (GEMFILE, "ruby"), (GEMFILE, "bundle"), (PHP, "php")],
    ],
)
async def test_a_missing_toolchain_is_named_unless_an_image_may_have_it(files, program):
    [problem] = (await infer(source(files), Stocked(**{program: []}))).problems

    assert f"no `{program}`" in problem
    assert (await infer(source(files), Machine(is_image=True))).problems == []


@pytest.mark.parametrize(
    ("files", "stock", "used", "note"),
    [
        ({"go.mod": "go 1.21\ntoolchain go1.22.3"}, {"go": ["1.23.0"]}, None, ""),
        ({"go.mod": "go 1.21\ntoolchain go1.22.3"}, {"go": ["1.21.0", "1.22.5"]}, "1.22.5", ""),
        ({"go.mod": "go 1.21\ntoolchain go1.22.3"}, {"go": ["1.21.0"]}, None, "Go 1.22.3 or later"),
        ({"go.mod": "", ".tool-versions": "golang 1.22.5\r\n"}, {"go": ["1.23.0", "1.22.5"]}, "1.22.5", ""),
        ({"Cargo.toml": "", "rust-toolchain": "1.80\n"}, {"cargo": ["1.85.0", "1.80.1"]}, "1.80.1", ""),
        ({"Cargo.toml": "", "rust-toolchain": "nightly"}, {"cargo": ["1.85.0"]}, None, "Rust nightly"),
        (POM | {".java-version": "openjdk64-1.8.0.2"}, {"java": ["21.0.1", "1.8.0"]}, "1.8.0", ""),
        (POM | {".tool-versions": "java temurin-21.0.2+13"}, {"java": ["21.0.5"]}, None, ""),
        (POM | {".java-version": "11"}, {"java": ["17.0.1", "25"]}, None, "Java 11"),
        (
            {"pom.xml": "<project><properties><java.version>21</java.version></properties></project>"},
            *({"java": ["17.0.1", "25"]}, "25", ""),
        ),
        (GEMFILE | {".ruby-version": "ruby-3.3.1\n"}, {"ruby": ["3.1.2", "3.3.6", "3.3.1"]}, "3.3.1", ""),
        (GEMFILE | {".ruby-version": "3.3.1"}, {"ruby": ["3.1.2", "3.3.6"]}, "3.3.6", "Ruby 3.3.1"),
        (PHP | {"composer.json": '{"require": {"php": "^7.4"}}'}, {"php": ["8.2.1", "7.4.3"]}, "7.4.3", ""),
        (PHP | {"composer.json": '{"require": {"php": ">=8.3"}}'}, {"php": ["8.2.1"]}, None, "PHP >=8.3"),
    ],
)
async def test_a_pinned_toolchain_is_used_or_named(files, stock, used, note, monkeypatch, tmp_path):
    monkeypatch.setattr(java, "SYSTEM_JDKS", tmp_path)
    [program] = stock
    inferred = await infer(source(files), Stocked(**stock))

    assert inferred.path == ((f"/{program}/{used}/bin",) if used else ())
    assert [note in line for line in inferred.notes] == [True] * bool(note)


async def test_a_jdk_that_is_not_on_path_is_found(monkeypatch, tmp_path):
    put(tmp_path, {"jdk/bin/javac": "", "jdk/release": 'JAVA_VERSION="21.0.2"\n'})
    monkeypatch.setattr(java, "SYSTEM_JDKS", tmp_path)
    inferred = await infer(source(POM | {".java-version": "21"}), Stocked(java=["17.0.1"]))

    assert inferred.env == {"JAVA_HOME": str(tmp_path / "jdk")}


async def test_a_shim_is_passed_over_since_it_would_refuse_the_pin():
    class Shimmed(Stocked):
        async def versions(self, program):
            return [Toolchain("3.1.2", Path("/rbenv/shims")), *await super().versions(program)]

    inferred = await infer(source(GEMFILE | {".ruby-version": "2.7.1"}), Shimmed(ruby=["3.3.0", "3.1.2"]))

    assert inferred.path == ("/ruby/3.1.2/bin",)


@pytest.mark.parametrize(
    ("manifest", "program", "wrapper", "properties"),
    [
        ("pom.xml", "mvn", "mvnw", maven.WRAPPER_PROPERTIES),
        ("build.gradle", "gradle", "gradlew", gradle.WRAPPER_PROPERTIES),
    ],
)
async def test_a_wrapper_is_used_unless_the_machine_has_its_version(manifest, program, wrapper, properties):
    files = {
        manifest: "<project/>",
        wrapper: "",
        properties: "distributionUrl=file\\:/2/tool-8.5-bin.zip\r\n",
    }
    for stock, start in ((["8.5"], program), (["8.4"], f"bash {wrapper}"), ([], f"bash {wrapper}")):
        inferred = await infer(source(files), Stocked(**{program: stock}))

        assert inferred.checks[0].run.startswith(f"{start} ")
        assert f"{start} " in inferred.setup


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *[("Cargo.toml", "[package"), ("Cargo.toml", "a = " + "[" * 5000), ("composer.json", "[]")],
        *[("composer.json", "[" * 100_000), ("pom.xml", "<project>"), ("go.work", "use ../outside")],
        ("pom.xml", '<!DOCTYPE a [<!ENTITY b "c">]><project/>'),
    ],
    ids=lambda value: value[:15],
)
async def test_a_broken_manifest_gets_one_line(name, text):
    inferred = await infer(source({name: text, "a.php": ""}), Stocked())

    assert [line.startswith(name) and "\n" not in line for line in inferred.problems] == [True]
    assert inferred.setup == ""


async def test_a_folders_name_stays_one_word(tmp_path):
    [check] = (await infer(source({"go.work": 'use "./a; touch b"'}), Stocked())).checks
    command = ["bash", "-c", f'go() {{ echo "$4"; }}; {check.run}']

    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "./a; touch b/...\n"


@pytest.mark.parametrize(
    ("constraint", "fits"),
    [
        *[
            (each, True)
            for each in ("*", "^8.1", "~8.1", "8.2.*", "^7.4 || ^8.0", ">= 7.2, <8.3", "8.0 - 8.2")
        ],
        *[(each, False) for each in ("^7.4|^8.3", "~8.1.0", "8.1.*", ">=7 <8.2", "7.4 - 8.1")],
    ],
)
def test_composers_constraints_are_understood(constraint, fits):
    assert composer.satisfies((8, 2, 7), constraint) == fits


# OWN is the project's version, NOTE a comment or a description, and WANTED a dependency's version.

SAMPLES = [
    (go.read_manifest, "module a // NOTE\nrequire (\n\tx.test/b vWANTED // NOTE\n)\n", "x.test/b"),
    (go.read_sums, "x.test/b vWANTED h1:a=\n", "locked versions"),
    (
        cargo.read_manifest,
        '[package]\nversion = "OWN"\ndescription = "NOTE"\n'
        '[dependencies]\na = { path = "a", version = "OWN" }\n'
        '[target.unix.dev-dependencies]\nb = { version = "WANTED" }\n[lints]\nx = "NOTE"\n',
        "b (dev, unix)",
    ),
    (
        cargo.read_lock,
        '[[package]]\nname = "a"\nversion = "OWN"\n'
        '[[package]]\nname = "b"\nversion = "WANTED"\nsource = "x"\n',
        "locked versions",
    ),
    (
        maven.read_pom,
        pom(
            f"<parent>{coordinates('g', 'all', 'OWN')}</parent><name>NOTE &oslash;</name>"
            "<properties><b.version>WANTED</b.version></properties><dependencies>"
            f"<dependency>{coordinates('g', 'a', 'OWN')}</dependency>"
            f"<dependency>{coordinates('x', 'b', '${b.version}')}<scope>test</scope></dependency>"
            "</dependencies>"
        ),
        "x:b (test)",
    ),
    (
        maven.read_pom,
        pom("<version>OWN</version><properties><b.version>WANTED</b.version></properties>"),
        "b.version",
    ),
    (maven.read_wrapper, "# NOTE\ndistributionUrl=file\\://WANTED.zip\n", "distributionUrl"),
    (
        gradle.read_script,
        "/* NOTE\n*/\nversion = 'OWN'\ndependencies {\n  testImplementation 'x:b:WANTED' // NOTE\n}\n"
        "checkstyle {\n  configFile = 'NOTE'\n}\n",
        "x:b (testImplementation)",
    ),
    (gradle.read_script, 'dependencies { implementation(platform("x:b:WANTED")) }\nversion = "OWN"', "x:b"),
    (gradle.read_script, "# NOTE\nVERSION_NAME=OWN\nkotlinVersion=WANTED\n", "kotlinVersion"),
    (gradle.read_catalog, '[libraries]\nb = "x:b:WANTED" # NOTE\n', "b"),
    (gradle.read_lock, "# NOTE\nx:b:WANTED=testRuntimeClasspath\n", "locked versions"),
    (bundler.read_gemfile, "gem 'a' # NOTE\ngroup :test do\n  gem 'b',\n    '~> WANTED'\nend\n", "b (test)"),
    (
        bundler.read_gemfile,
        's.version = "OWN"\ns.summary = "A gem \'NOTE\'"\ns.add_development_dependency("b", "WANTED")\n',
        "b (development)",
    ),
    (
        bundler.read_lock,
        "PATH\n  specs:\n    a (OWN)\n\nGEM\n  specs:\n    b (WANTED)\n\nCHECKSUMS\n  a (OWN)\n",
        "locked versions",
    ),
    (
        composer.read_manifest,
        '{"version": "OWN", "scripts": {"a": "NOTE"}, "require-dev": {"x/b": "WANTED"}}',
        "x/b (dev)",
    ),
    (
        composer.read_lock,
        '{"content-hash": "OWN", "packages": [{"name": "x/b", "version": "WANTED", "description": "NOTE"}]}',
        "locked versions",
    ),
]


def filled(sample, own="1.0", note="x", wanted="2.0"):
    return sample.replace("OWN", own).replace("NOTE", note).replace("WANTED", wanted)


@pytest.mark.parametrize(("reader", "sample", "name"), SAMPLES, ids=range(len(SAMPLES)))
def test_only_a_dependency_changes_what_a_file_declares(reader, sample, name):
    before, after = reader(filled(sample)), reader(filled(sample, wanted="2.1"))

    assert reader(filled(sample, own="1.1", note="other").replace("\n", "\r\n")) == before
    assert {key for key, _ in before.dependencies.items() ^ after.dependencies.items()} == {name}


PIECES = sorted({piece for _, sample, _ in SAMPLES for piece in re.split(r"(\W)", filled(sample))})
WORDS = [
    "require",
    "require-dev",
    "config",
    "repositories",
    "options",
    "symlink",
    "scripts",
    "php",
    "bin-dir",
    "a/b",
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("^~8.|- \0'", max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
)
FILES = [
    *("go.mod", "go.work", "Cargo.toml", "rust-toolchain", ".cargo/config.toml", "pom.xml", "build.gradle"),
    *("Gemfile", "Rakefile", "composer.json", ".tool-versions", ".java-version", ".ruby-version"),
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join) | JSON.map(json.dumps))
async def test_no_text_makes_inference_or_a_reader_fail_in_an_unforeseen_way(text):
    files = dict.fromkeys([*FILES, "a.php", "test/a_test.rb"], text)
    for module in MODULES:
        install = await module.detect(source(files), Stocked())
        assert install is None or "\n" not in "".join([install.problem, *install.notes])
        for reader in module.ECOSYSTEM.readers.values():
            with suppress(ValueError, SyntaxError):
                assert all(isinstance(each, str) for each in reader(text).dependencies.values())
