"""What a person's entries look like in a payload. Entries that Slack's client would block are errors."""


def view_state(view, values):
    """`values` is keyed by an input's block id, action id or label; inputs left out keep what they show."""
    remaining, state = dict(values), {}
    for block in (block for block in view.blocks if block["type"] == "input"):
        element, label = block["element"], block["label"]["text"]
        key = next(
            (key for key in (block["block_id"], element["action_id"], label) if key in remaining), None
        )
        value = _initial(element) if key is None else remaining.pop(key)
        if isinstance(value, dict):
            value = value[element["action_id"]]
        if not (value or block.get("optional")):
            raise AssertionError(f"{label!r} is required")
        state[block["block_id"]] = {element["action_id"]: entry(element, value)}
    if remaining:
        raise AssertionError(f"no input {list(remaining)} in {view}")
    return {"values": state}


def entry(element, value):
    match element["type"]:
        case "static_select":
            fields = {"selected_option": _option(element, value) if value else None}
        case "checkboxes":
            fields = {"selected_options": [_option(element, each) for each in value or []]}
        case _:
            if value and not element.get("min_length", 0) <= len(value) <= element.get("max_length", 3000):
                raise AssertionError(f"the input does not take {len(value)} characters")
            fields = {"value": value or None}
    return {"type": element["type"]} | fields


def find_option(element, wanted):
    return next(
        (each for each in element["options"] if wanted in (each["value"], each["text"]["text"])), None
    )


def _option(element, wanted):
    if option := find_option(element, wanted):
        return option
    raise AssertionError(f"no option {wanted!r} among {[each['value'] for each in element['options']]}")


def _initial(element):
    if "initial_option" in element:
        return element["initial_option"]["value"]
    return element.get("initial_value") or [each["value"] for each in element.get("initial_options", [])]
