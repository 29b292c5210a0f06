"""Small rules for JSON values. A rule takes a value and its path, and raises Malformed."""


class Malformed(Exception):
    pass


def expect(condition, problem, path):
    if not condition:
        raise Malformed(f"{problem} [json-pointer:{path}]")


def string(most=None, least=1):
    def check(value, path):
        expect(isinstance(value, str), "must be a string", path)
        expect(len(value) >= least, "must not be empty", path)
        expect(most is None or len(value) <= most, f"has {len(value)} characters, over {most}", path)

    return check


def integer(least, most):
    def check(value, path):
        expect(type(value) is int and least <= value <= most, f"must be from {least} to {most}", path)

    return check


def boolean(value, path):
    expect(isinstance(value, bool), "must be true or false", path)


def one_of(*choices):
    return lambda value, path: expect(value in choices, f"must be one of {choices}", path)


def array(item, most=None, least=1):
    def check(value, path):
        expect(isinstance(value, list), "must be an array", path)
        expect(len(value) >= least, "must not be empty", path)
        expect(most is None or len(value) <= most, f"has {len(value)} items, over {most}", path)
        for index, each in enumerate(value):
            item(each, f"{path}/{index}")

    return check


def record(required=None, /, **optional):
    """An object with these properties and no others; `type` is left to `tagged`."""
    required = required or {}
    rules = {"type": string()} | optional | required

    def check(value, path):
        expect(isinstance(value, dict), "must be an object", path)
        for name in required:
            expect(name in value, f"missing required field: {name}", path)
        for name, each in value.items():
            expect(name in rules, f"invalid additional property: {name}", path)
            rules[name](each, f"{path}/{name}")

    return check


def tagged(**kinds):
    def check(value, path):
        expect(isinstance(value, dict), "must be an object", path)
        kind = str(value.get("type"))
        expect(kind in kinds, f"unsupported type {kind}; expected one of {', '.join(kinds)}", path)
        kinds[kind](value, path)

    return check
