"""What is read from a devcontainer, and from the name of an image."""

import json
import random
from contextlib import suppress

import pytest

from core.environment.image_names import RegistryImage, devcontainer_image, image_in, parse_image_name
from core.environment.source import SourceTree

DIGEST = "sha256:" + "a" * 64
NODE = '\ufeff{\r\n"image": "node:22"}'


@pytest.mark.parametrize(
    ("files", "image"),
    [
        ({".devcontainer/devcontainer.json": NODE, ".devcontainer/b/devcontainer.json": "{}"}, "node:22"),
        ({".devcontainer.json": NODE}, "node:22"),
        ({".devcontainer/a/devcontainer.json": NODE}, "node:22"),
        ({".devcontainer/a/devcontainer.json": NODE, ".devcontainer/b/devcontainer.json": NODE}, None),
        ({"examples/.devcontainer.json": NODE}, None),
    ],
)
async def test_the_one_devcontainer_is_found(files, image):
    async def read(path):
        return files[path].encode()

    assert await devcontainer_image(SourceTree(files, read)) == image


@pytest.mark.parametrize(
    "text",
    [
        '{"image": "node:22", "features": {"example.com/go:1": {}}}',
        '{"image": "node:22", "build": {"dockerfile": "Dockerfile"}}',
        '{"dockerComposeFile": "compose.yaml"}',
        '{// "image": "node:22"\n}',
        *(
            json.dumps({"image": each})
            for each in ("oci:/srv/x", "node:${localEnv:V}", "a` @here", 22, ["node"])
        ),
        *("", "[]", '{"image": "node:22"', "[" * 90_000, '"\\' * 40_000, "/*" * 40_000, NODE + " " * 200_000),
    ],
    ids=lambda text: text[:30],
)
def test_anything_but_a_plain_image_is_not_offered(text):
    assert image_in(text) is None


def test_comments_and_last_commas_change_nothing_wherever_they_stand():
    chance = random.Random(16)
    gaps = ["", " ", '// "image": "no",\n', '/* " // */', "/**/", "// /*\r\n"]
    for _ in range(500):
        text = json.dumps("".join(chance.choices(['"', "//", "/*", "*/", "\\", ",}", "é"], k=6)))
        words = ["{", '"a"', ":", "[", text, ",", "]", ",", '"image"', ":", '"node:22"', ","]
        words += ['"features"', ":", "{", "}", chance.choice(["", ","]), "}"]
        assert image_in("".join(word + chance.choice(gaps) for word in words)) == "node:22"


@pytest.mark.parametrize(
    ("name", "address", "registry"),
    [
        ("node", "docker://node:latest", "None"),
        ("docker://team/node:22.1", "docker://team/node:22.1", "None"),
        ("localhost/tools", "docker://localhost/tools:latest", "localhost:443"),
        ("images:5000/tools:1", "docker://images:5000/tools:1", "images:5000"),
        (f"example.com/a/b:1@{DIGEST}", f"docker://example.com/a/b@{DIGEST}", "example.com:443"),
    ],
)
def test_a_name_is_read_as_docker_reads_it(name, address, registry):
    image = parse_image_name(name)
    assert (image.address(), str(image.registry)) == (address, registry)


def test_no_name_becomes_an_option_or_a_path_unnoticed():
    chance, read = random.Random(16), 0
    pieces = ["a", "b.c", ":", "/", "..", "-", "@", DIGEST, "dir", "docker://", "5000", " ", "\n", "É", "\0"]
    for _ in range(5000):
        with suppress(ValueError):
            image = parse_image_name("".join(chance.choices(pieces, k=chance.randint(1, 6))))
            assert isinstance(image, RegistryImage)
            assert image.address().isascii() and image.repository[0].isalnum()
            assert not {"", ".."} & set(image.repository.split("/"))
            read += 1
    assert read > 100
